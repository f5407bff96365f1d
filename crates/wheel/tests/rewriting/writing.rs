//! Tests that the writer is reproducible, and that it writes either a complete wheel or nothing.

use std::cell::Cell;

use gpuwheel_model::{Cause, digest};
use gpuwheel_wheel::{FileSource, Wheel, WheelWriter, WrittenArchive};
use zip::DateTime;

use crate::*;

/// A writer that already has the one file that every wheel needs.
fn writer_with_wheel_file<'a>(date: BuildDate) -> WheelWriter<'a> {
    let mut writer = WheelWriter::new(date);
    writer.add(WHEEL_PATH, FileSource::Bytes(WHEEL_CONTENT.into()));
    writer
}

#[test]
fn the_order_dates_and_permissions_in_the_input_do_not_affect_the_output() {
    let dir = TestDir::new();
    let mut random = fastrand::Rng::with_seed(3);
    let mut files = [("b/run", "run"), ("a", "a"), ("z", "z"), ("b/c", "c"), METADATA, WHEEL];

    let mut outputs = Vec::new();
    for (year, ordinary_mode, executable_mode) in
        [(1999, 0o600, 0o700), (2020, 0o664, 0o4775), (2031, 0o444, 0o555)]
    {
        random.shuffle(&mut files);
        let input = zip_with_options(&files, |path| {
            SimpleFileOptions::default()
                .last_modified_time(DateTime::from_date_and_time(year, 2, 3, 4, 5, 6).unwrap())
                .unix_permissions(if path == "b/run" { executable_mode } else { ordinary_mode })
                .system(zip::System::Unix)
                .large_file(year == 2020)
        });
        let output = dir.rename_wheel(FILE_NAME, &input, &to_new_name()).unwrap().wheel;
        assert_eq!(output.sha256, digest::of_file(&output.path).unwrap());
        outputs.push(output);
    }

    assert!(outputs.iter().all(|output| output.sha256 == outputs[0].sha256));
    let mut archive = open_zip(&outputs[0].path);
    assert_eq!(archive.by_name("a").unwrap().unix_mode(), Some(0o100_644));
    assert_eq!(archive.by_name("b/run").unwrap().unix_mode(), Some(0o100_755));
}

#[test]
fn files_get_source_date_epoch_in_utc_clamped_to_the_range_of_zip() {
    let dir = TestDir::new();
    for (source_date_epoch, expected) in [
        (None, "1980-01-01 00:00:00"),
        (Some("0"), "1980-01-01 00:00:00"),
        (Some("1709251199"), "2024-02-29 23:59:58"),
        (Some("99999999999999"), "2107-12-31 23:59:58"),
    ] {
        let writer = writer_with_wheel_file(BuildDate::from_env_value(source_date_epoch).unwrap());
        let output = writer.write(&dir.out_dir, FILE_NAME, &never_cancelled).unwrap();
        let mut archive = open_zip(&output.path);
        assert_eq!(archive.by_index(1).unwrap().last_modified().unwrap().to_string(), expected);
    }

    assert_eq!(BuildDate::from_env_value(Some("yesterday")).unwrap_err().cause, Cause::BadConfig);
}

#[test]
fn a_file_too_large_to_compress_in_memory_is_written_intact() {
    let dir = TestDir::new();
    let mut random = fastrand::Rng::with_seed(4);
    let content: String =
        (0..600_000).map(|_| URL_SAFE_NO_PAD.encode(random.u64(..).to_le_bytes())).collect();

    let mut writer = writer_with_wheel_file(default_date());
    writer.add(
        "tool",
        FileSource::File { path: dir.write_file("tool", content.as_bytes()), is_executable: true },
    );
    let output = writer.write(&dir.out_dir, FILE_NAME, &never_cancelled).unwrap();

    // The writer keeps at most four mebibytes of compressed data in memory.
    assert!(output.size_bytes > 4 << 20);
    let (_, written_content) = &read_verified_files(&output.path)[0];
    assert!(*written_content == content, "the content has changed");
    assert_eq!(open_zip(&output.path).by_index(0).unwrap().unix_mode(), Some(0o100_755));
    assert_eq!(dir.out_dir.read_dir().unwrap().count(), 1, "a temporary file was left behind");
}

#[test]
fn a_wheel_that_the_reader_would_reject_is_not_written() {
    let dir = TestDir::new();
    for path in [WHEEL_PATH, "../a", "old_name-1.0.dist-info", "other-1.dist-info/METADATA"] {
        let mut writer = writer_with_wheel_file(default_date());
        writer.add(path, FileSource::Bytes(Vec::new()));
        let failure = writer.write(&dir.out_dir, FILE_NAME, &never_cancelled).unwrap_err();
        assert_eq!(failure.cause, Cause::BadInput, "{path}");
    }
    assert!(!dir.out_dir.exists());
}

/// Copies `input` to `destination`, and cancels the copy once `allowed_checks` cancellation
/// checks have passed.
fn copy_until_cancelled(
    input: &Wheel,
    destination: &Utf8Path,
    allowed_checks: u32,
) -> Result<WrittenArchive> {
    let mut writer = WheelWriter::new(default_date());
    for entry in input.entries() {
        writer.add(&entry.path, FileSource::Copied(input, entry));
    }

    let check_count = Cell::new(0);
    let check_cancelled = || {
        check_count.set(check_count.get() + 1);
        if check_count.get() > allowed_checks {
            Err(Failure::new(Cause::Interrupted, "", ""))
        } else {
            Ok(())
        }
    };
    writer.write(destination.parent().unwrap(), destination.file_name().unwrap(), &check_cancelled)
}

#[test]
fn cancelling_at_any_point_leaves_an_existing_output_file_unchanged() {
    let dir = TestDir::new();
    let input = Wheel::open(&dir.write_file(FILE_NAME, &wheel_with(&[("a", "one")]))).unwrap();
    let destination = dir.write_file("result.whl", b"earlier");

    // Cancel later and later, until the copy finishes.
    let mut checks_to_finish = None;
    for allowed_checks in 0..100 {
        let result = copy_until_cancelled(&input, &destination, allowed_checks);
        assert_eq!(dir.path.read_dir().unwrap().count(), 2, "a temporary file was left behind");

        let is_unchanged = fs_err::read(&destination).unwrap() == b"earlier";
        assert_eq!(is_unchanged, result.is_err());
        if result.is_ok() {
            checks_to_finish = Some(allowed_checks);
            break;
        }
        assert_eq!(result.unwrap_err().cause, Cause::Interrupted);
    }

    assert!(checks_to_finish.unwrap() > 5);
    assert_eq!(read_verified_files(&destination).len(), 3);
}
