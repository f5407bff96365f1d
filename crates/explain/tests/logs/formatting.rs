//! Tests that a log keeps its cause however it is coloured, prefixed, wrapped or encoded.

use fastrand::Rng;

use crate::cases::{all_cases, cause_name, explain_log};

const RANDOM_VARIANTS_PER_CASE: usize = 40;
/// Text that CI systems, containers and loggers put before each line.
const LINE_PREFIXES: [&str; 18] = [
    "",
    "      ",
    "2026-03-01T10:20:30.1234567Z ",
    "2026-03-01T10:20:30.123456Z 01E ",
    "2026-03-01T10:20:30.1234567Z #14 81.02 ",
    "2026-03-01 10:20:30,123 - INFO - ",
    "build (linux)\tBuild the wheel\t2026-03-01T10:20:30.1234567Z ",
    "[2026-03-01T10:20:30.123Z] ",
    "10:20:30  ",
    "#14 81.02 ",
    "81.02 ",
    " => => # ",
    "builder-1  | ",
    "python3-demo> ",
    "(Worker pid=77) [rank0]: ",
    "ERROR 03-01 10:20:30 engine.py:366] ",
    "3>",
    "> ",
];
/// Lines that resemble errors, but also appear in builds that succeed.
const HARMLESS_LINES: [&str; 6] = [
    "fatal: not a git repository (or any of the parent directories): .git",
    "No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'",
    "copying demo/out_of_memory_error.py -> lib/demo",
    "a.h(7): warning #177-D: variable \"Killed\" was declared but never referenced",
    "WARNING: Retrying after connection broken by 'Connection reset by peer'",
    "ptxas info    : Used 255 registers",
];

const ESCAPE_SEQUENCES: [&str; 4] = ["\x1b[01;31m\x1b[K", "\x1b[38;5;9m", "\x1b]8;;file:///a\x07", "^[[91m"];

#[derive(Clone, Copy, PartialEq)]
enum Wrapping {
    /// The line breaks between words, as uv breaks it.
    AtSpaces,
    /// The line breaks exactly at the width, as a console breaks it.
    AtColumn,
}

fn map_lines(log: &str, mut change_line: impl FnMut(&str) -> String) -> String {
    log.lines().map(|line| change_line(line) + "\n").collect()
}

/// Inserts an escape sequence at a random position in `line`.
fn add_random_colour(line: &str, random: &mut Rng) -> String {
    let position = line.floor_char_boundary(random.usize(..=line.len()));
    let (before, after) = line.split_at(position);
    let escape_sequence = random.choice(ESCAPE_SEQUENCES).unwrap();
    format!("{before}{escape_sequence}{after}\x1b[0m")
}

fn wrap_line(line: &str, width: usize, wrapping: Wrapping) -> String {
    if line.len() <= width {
        return line.to_owned();
    }

    let column = line.floor_char_boundary(width);
    let break_position = match line[..column].rfind(' ') {
        Some(space) if wrapping == Wrapping::AtSpaces && !line[..space].trim().is_empty() => space,
        _ => column,
    };
    let (head, tail) = line.split_at(break_position);
    format!("{head}\n{}", wrap_line(tail.trim_start(), width, wrapping))
}

fn encode_utf16(text: &str, unit_to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit_to_bytes).collect()
}

/// Stores `log` in a randomly chosen encoding or file format.
fn encode_randomly(log: &str, random: &mut Rng) -> Vec<u8> {
    let windows_text = log.replace('\n', "\r\n");
    let with_byte_order_mark = format!("\u{feff}{windows_text}");
    let json_string = |line: &str| serde_json::json!(format!("{line}\n"));

    match random.usize(..8) {
        0 => encode_utf16(&with_byte_order_mark, u16::to_le_bytes),
        1 => encode_utf16(&with_byte_order_mark, u16::to_be_bytes),
        2 => encode_utf16(&windows_text, u16::to_le_bytes),
        3 => with_byte_order_mark.into(),
        // This is Docker's `json-file` format.
        4 => map_lines(log, |line| format!(r#"{{"log":{},"stream":"stderr"}}"#, json_string(line))).into(),
        // This is a cell's output in a notebook file.
        5 => map_lines(log, |line| format!("      {},", json_string(line))).into(),
        _ => log.into(),
    }
}

#[test]
fn colours_prefixes_harmless_lines_and_encodings_do_not_change_the_result() {
    let mut random = Rng::with_seed(1);
    for case in all_cases() {
        for _ in 0..RANDOM_VARIANTS_PER_CASE {
            let mut plain_log = String::new();
            for _ in 0..random.usize(..4) {
                plain_log.push_str(random.choice(HARMLESS_LINES).unwrap());
                plain_log.push('\n');
            }
            plain_log.push_str(case.log);

            let prefix = random.choice(LINE_PREFIXES).unwrap();
            let log =
                map_lines(&plain_log, |line| format!("{prefix}{}", add_random_colour(line, &mut random)));

            let explanation = explain_log(encode_randomly(&log, &mut random));
            assert_eq!(cause_name(&explanation), case.cause, "{log}");
            assert_eq!(explanation.missing.as_deref(), case.missing, "{log}");
        }
    }
}

#[test]
fn wrapping_does_not_change_the_cause() {
    for case in all_cases() {
        for width in 60..=120 {
            for wrapping in [Wrapping::AtSpaces, Wrapping::AtColumn] {
                let log = map_lines(case.log, |line| wrap_line(line, width, wrapping));
                assert_eq!(cause_name(&explain_log(&log)), case.cause, "{log}");
            }
        }
    }
}
