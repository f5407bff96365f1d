//! Looks for texts in all of a wheel's files.

use std::io::Read;

use anyhow::Result;
use memchr::memmem;

use crate::Wheel;

const PIECE_BYTES: u64 = 1 << 20;

impl Wheel {
    /// The first file that holds one of `texts`, and that text.
    pub fn find_any<'a>(&self, texts: &[&'a str]) -> Result<Option<(&str, &'a str)>> {
        let Some(longest) = texts.iter().map(|text| text.len()).max() else { return Ok(None) };
        for entry in self.entries() {
            let (mut content, mut piece) = (self.read(entry), Vec::new());
            while content.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
                if let Some(text) = texts.iter().find(|text| memmem::find(&piece, text.as_bytes()).is_some())
                {
                    return Ok(Some((&entry.path, text)));
                }
                // A text may lie across two pieces.
                piece.drain(..piece.len().saturating_sub(longest));
            }
        }
        Ok(None)
    }
}
