//! Removes what was meant for a terminal, and unwraps lines that were stored as JSON.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// What becomes of the escape character when a log is copied.
const SPELT_ESCAPES: [&str; 6] = ["^[", "␛", "←", "\u{fffd}", "\\x1b", "\\033"];

/// Replaces `plain` with `line`, less its escape sequences and with ordinary spaces.
pub(crate) fn strip_escapes(line: &[u8], plain: &mut Vec<u8>) {
    plain.clear();
    let mut rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    while let Some(start) = memchr::memchr2(ESCAPE, b'[', rest) {
        plain.extend_from_slice(&rest[..start]);
        rest = &rest[start..];
        let length = if rest[0] == ESCAPE {
            sequence_length(rest)
        } else if let Some(length) = bare_colour_length(rest) {
            let spelt = SPELT_ESCAPES.iter().find(|it| plain.ends_with(it.as_bytes()));
            plain.truncate(plain.len() - spelt.map_or(0, |it| it.len()));
            length
        } else {
            plain.push(b'[');
            1
        };
        rest = &rest[length..];
    }
    plain.extend_from_slice(rest);
    if !plain.is_ascii() {
        replace_odd_spaces(plain);
    }
}

/// Web pages and chats turn spaces into no-break ones, and add invisible ones at which a line may wrap.
fn replace_odd_spaces(line: &mut Vec<u8>) {
    let mut plain = Vec::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' => plain.push(b' '),
                '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => {}
                _ => plain.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        // Windows' western code page has the no-break space as this one byte.
        plain.extend_from_slice(if chunk.invalid() == [0xa0] { b" " } else { chunk.invalid() });
    }
    *line = plain;
}

fn sequence_length(text: &[u8]) -> usize {
    let through = |is_last: fn(u8) -> bool| {
        text.iter().skip(2).position(|&byte| is_last(byte)).map_or(text.len(), |offset| offset + 3)
    };
    match text.get(1) {
        Some(b'[') => through(|byte| byte >= b'@'),
        // A hyperlink or a window's title.
        Some(b']') => match text.iter().skip(2).position(|&byte| byte == BELL || byte == ESCAPE) {
            Some(offset) => offset + 2 + usize::from(text[offset + 2] == BELL),
            None => text.len(),
        },
        Some(b'(' | b')') => through(|_| true),
        Some(_) => 2,
        None => 1,
    }
}

/// A colour such as `[01;31m`, or gcc's `[m[K`, that has lost its escape character.
fn bare_colour_length(text: &[u8]) -> Option<usize> {
    let digits = text[1..].iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b';').count();
    let after = &text[1 + digits..];
    let is_colour = match after {
        [b'm', ..] if digits > 0 => true,
        [b'm' | b'K', b']', ..] => false,
        [b'm', rest @ ..] => rest.first().is_none_or(|next| !next.is_ascii_alphanumeric()),
        [b'K', ..] => true,
        _ => false,
    };
    is_colour.then_some(digits + 2)
}

/// The text in one line of a notebook's file, or of Docker's `json-file` log.
pub(crate) fn json_text(line: &[u8]) -> Option<String> {
    let line = line.trim_ascii();
    let string = match line.strip_prefix(br#"{"log":"#) {
        Some(rest) => rest,
        None if line.starts_with(b"\"") && memchr::memchr(b'\\', line).is_some() => line,
        None => return None,
    };
    let mut values = serde_json::Deserializer::from_slice(string).into_iter::<String>();
    let text = values.next()?.ok()?;
    matches!(string.get(values.byte_offset()), None | Some(b',' | b'}')).then_some(text)
}

/// The marks with which a compiler points into the source above.
pub(crate) fn is_underline(line: &[u8]) -> bool {
    line.contains(&b'^') && line.iter().all(|byte| b"^~ \t".contains(byte))
}
