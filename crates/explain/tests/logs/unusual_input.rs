//! Tests with logs that are very long, have mixed encodings, or are not text at all.

use fastrand::Rng;

use crate::cases::{cause_name, explain_log};

#[test]
fn a_wrapped_error_is_found_at_the_edge_of_the_window() {
    let wrapped_error = "a.cu:1:10: fatal error: gone.h: No\nsuch file or directory\n";
    let filler = |line_count| "compiling one more of very many files\n".repeat(line_count);

    // The scanner's window first becomes full within this range of lines.
    for lines_before in 6880..6920 {
        let explanation = explain_log(filler(lines_before) + wrapped_error + &filler(100));
        assert_eq!(explanation.missing.as_deref(), Some("gone.h"), "{lines_before}");
    }
}

#[test]
fn an_error_at_the_end_of_a_huge_line_is_found_and_shown() {
    for length in (65_500..65_540).chain([3_000_000]) {
        let explanation = explain_log("x".repeat(length) + " No space left on device");
        assert_eq!(cause_name(&explanation), "disk-full", "{length}");

        let evidence = explanation.evidence.concat();
        assert!(evidence.contains("device"));
        assert!(evidence.len() < 2000);
    }
}

#[test]
fn a_missing_header_is_found_in_a_legacy_code_page() {
    let gbk_log = b"a.cpp(2): fatal error C1083: \xce\xde\xb7\xa8: \xa1\xb0gone.h\xa1\xb1: No such file\r\n";
    assert_eq!(explain_log(gbk_log).missing.as_deref(), Some("gone.h"));
}

#[test]
fn utf16_appended_to_utf8_is_read() {
    let mut log = "building\r\n".repeat(9).into_bytes();
    log.extend("\u{feff}Killed\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(cause_name(&explain_log(log)), "out-of-memory");
}

#[test]
fn random_bytes_give_short_and_printable_evidence() {
    let text_pieces = ": error:|\n|\n  | |\x1b|\x1b]|[|1m|é|\r|FAILED: |cannot find -l|C1083:|'|#9 |1.234 |\t|^|\"|\\|\0|Killed|DONE 1s|CMake Error";
    let long_piece = [b'x'; 799];
    let mut pieces: Vec<&[u8]> = text_pieces.split('|').map(str::as_bytes).collect();
    pieces.extend([&long_piece[..], b"\xff\xfe", b"\xd8"]);

    let mut random = Rng::with_seed(5);
    for _ in 0..20_000 {
        let piece_count = random.usize(..40);
        let chosen_pieces: Vec<_> = (0..piece_count).map(|_| *random.choice(&pieces).unwrap()).collect();

        let evidence = explain_log(chosen_pieces.concat()).evidence;
        assert!(evidence.len() <= 16);
        for line in evidence {
            // A line has at most 100 spaces of indentation, 800 bytes of text and two ellipses.
            assert!(line.chars().count() <= 902);
            assert!(!line.contains(char::is_control));
        }
    }
}
