//! Tests that inspecting and renaming both reject an invalid or unsafe archive, and write nothing.

use gpuwheel_model::Cause;
use gpuwheel_wheel::inspect;
use memchr::memmem;

use crate::*;

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const CENTRAL_HEADER: &[u8] = b"PK\x01\x02";

// The offsets of fields in a local header.
const FLAGS_OFFSET: usize = 6;
const METHOD_OFFSET: usize = 8;
const COMPRESSED_SIZE_OFFSET: usize = 18;
const SIZE_OFFSET: usize = 22;
const LOCAL_PATH_OFFSET: usize = 30;

const CENTRAL_PATH_OFFSET: usize = 46;

/// Asserts that renaming and inspecting `archive` both fail with a message that contains `expected`.
fn assert_rejected(archive: &[u8], expected: &str) {
    let dir = TestDir::new();
    let rename_failure = dir.rename_wheel(FILE_NAME, archive, &to_new_name()).unwrap_err();
    let inspect_failure = inspect(&dir.path.join(FILE_NAME)).unwrap_err();
    for failure in [rename_failure, inspect_failure] {
        assert_eq!(failure.cause, Cause::BadInput);
        assert!(failure.message.contains(expected), "no {expected:?} in {failure}");
    }
    assert!(!dir.has_output());
}

/// Overwrites `bytes` at `offset` in the first header that starts with `signature`.
fn patch_header(mut archive: Vec<u8>, signature: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let start = memmem::find(&archive, signature).unwrap() + offset;
    archive[start..start + bytes.len()].copy_from_slice(bytes);
    archive
}

/// Overwrites the same field in the first file's local header and in its central header.
fn patch_both_headers(archive: Vec<u8>, local_offset: usize, bytes: &[u8]) -> Vec<u8> {
    // A central header has a further two-byte field before those that it shares with the local header.
    let central_offset = local_offset + 2;
    let archive = patch_header(archive, LOCAL_HEADER, local_offset, bytes);
    patch_header(archive, CENTRAL_HEADER, central_offset, bytes)
}

#[test]
fn rejects_a_path_that_escapes_its_folder_on_any_system() {
    for path in [
        "../a",
        "a/../../b",
        "/etc/a",
        r"..\a",
        r"\\host\share\a",
        "C:/a",
        "c:a",
        "a/.. /b",
        "x.data/data/D:/a",
        "../",
    ] {
        assert_rejected(&wheel_with(&[(path, "")]), "outside its folder");
    }
    assert_rejected(&wheel_with(&[("a\0.txt", "")]), "control character");
    assert_rejected(&wheel_with(&[(".", "")]), "no name");

    let harmless = wheel_with(&[("a..b/..c", ""), ("xt_MARK.h", ""), ("xt_mark.h", ""), ("at 12:30", "")]);
    let dir = TestDir::new();
    let renamed = dir.rename_wheel(FILE_NAME, &harmless, &to_new_name()).unwrap();
    assert_eq!(read_verified_files(&renamed.wheel.path).len(), 6);
}

#[test]
fn rejects_two_files_with_the_same_path() {
    // The `zip` crate refuses to write a path twice, so change `b` to `a` afterwards.
    let archive = wheel_with(&[("b", "1"), ("a", "2")]);
    let archive = patch_header(archive, LOCAL_HEADER, LOCAL_PATH_OFFSET, b"a");
    let archive = patch_header(archive, CENTRAL_HEADER, CENTRAL_PATH_OFFSET, b"a");
    assert_rejected(&archive, "two files have the path a");

    for other_spelling in ["a//b", "./a/b", r"a\b"] {
        assert_rejected(&wheel_with(&[("a/b", ""), (other_spelling, "")]), "two files have the path a/b");
    }
    assert_rejected(&wheel_with(&[("a", ""), ("a.txt", ""), ("a/b", "")]), "a is both a file and a folder");
}

#[test]
fn rejects_a_missing_wheel_file_or_a_second_dist_info_folder() {
    assert_rejected(&zip_with(&[("a", ""), METADATA]), "not a wheel");
    assert_rejected(&wheel_with(&[("other-1.dist-info/METADATA", "")]), "one .dist-info");
}

#[test]
fn rejects_headers_that_overlap_disagree_or_are_unsupported() {
    const FLAG_ENCRYPTED: u8 = 1;
    const METHOD_BZIP2: u8 = 12;
    let valid_wheel = || wheel_with(&[("a", "content")]);

    assert_rejected(&patch_both_headers(valid_wheel(), COMPRESSED_SIZE_OFFSET, &[60]), "overlap");
    assert_rejected(&patch_header(valid_wheel(), LOCAL_HEADER, LOCAL_PATH_OFFSET, b"b"), "disagrees");
    assert_rejected(&patch_header(valid_wheel(), LOCAL_HEADER, SIZE_OFFSET, &[8]), "disagrees");
    assert_rejected(&patch_both_headers(valid_wheel(), SIZE_OFFSET, &[0, 0, 0, 1]), "cannot unpack to");
    assert_rejected(&patch_both_headers(valid_wheel(), SIZE_OFFSET, &[3]), "not of its stated size");
    assert_rejected(&patch_both_headers(valid_wheel(), FLAGS_OFFSET, &[FLAG_ENCRYPTED]), "encrypted");
    assert_rejected(&patch_both_headers(valid_wheel(), METHOD_OFFSET, &[METHOD_BZIP2]), "only Deflate");
}

#[test]
fn rejects_an_archive_that_exceeds_a_limit() {
    // The 64-bit size follows the path and the four-byte header of the ZIP64 field.
    let zip64_archive =
        zip_with_options(&[("a", ""), WHEEL], |_| SimpleFileOptions::default().large_file(true));
    let zip64_size_offset = CENTRAL_PATH_OFFSET + "a".len() + 4;
    let too_large =
        patch_header(zip64_archive, CENTRAL_HEADER, zip64_size_offset, &(65u64 << 30).to_le_bytes());
    assert_rejected(&too_large, "more than 64.0 GiB");

    assert_rejected(&wheel_with(&[(&"a".repeat(5000), "")]), "longer than 4096");

    let mut too_many_files = ZipWriter::new(Cursor::new(Vec::new()));
    let options = uncompressed();
    for number in 0..=100_000 {
        too_many_files.start_file(number, options).unwrap();
    }
    assert_rejected(&too_many_files.finish().unwrap().into_inner(), "more than 100000 files");
}

#[test]
fn rejects_a_truncated_archive_even_if_it_ends_with_a_wheel_stored_inside() {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    writer.start_file("inner.whl", uncompressed()).unwrap();
    writer.write_all(&wheel_with(&[])).unwrap();
    let archive = writer.finish().unwrap().into_inner();

    for length in (2..archive.len()).step_by(7) {
        assert_rejected(&archive[..length], "cannot read");
    }
}

#[test]
fn random_damage_is_rejected_or_stays_detectable_or_is_harmless() {
    let dir = TestDir::new();
    let mut random = fastrand::Rng::with_seed(6);
    let files = [("a/b.py", "print('b')"), ("c", ""), METADATA, WHEEL];
    let ordinary_wheel = wheel_with(&files[..2]);
    let zip64_wheel = zip_with_options(&files, |_| SimpleFileOptions::default().large_file(true));
    let expected_files = read_verified_files(
        &dir.rename_wheel(FILE_NAME, &ordinary_wheel, &to_new_name()).unwrap().wheel.path,
    );

    let mut rejected_count = 0;
    let mut still_damaged_count = 0;
    let mut harmless_count = 0;
    for _ in 0..1000 {
        let mut damaged = random.choice([&ordinary_wheel, &zip64_wheel]).unwrap().clone();
        for _ in 0..random.usize(1..3) {
            let offset = random.usize(..damaged.len());
            damaged[offset] = random.choice([0, 0x80, 0xff, damaged[offset] ^ 1]).unwrap();
        }

        fs_err::remove_dir_all(&dir.out_dir).ok();
        match dir.rename_wheel(FILE_NAME, &damaged, &to_new_name()) {
            Err(error) => {
                assert_eq!(error.cause, Cause::BadInput);
                assert!(!dir.has_output());
                rejected_count += 1;
            }
            // Renaming does not unpack the files that it copies, so damage inside one shows up in the output.
            Ok(renamed) if inspect(&renamed.wheel.path).is_err() => {
                assert!(inspect(&dir.path.join(FILE_NAME)).is_err());
                still_damaged_count += 1;
            }
            Ok(renamed) => {
                assert_eq!(read_verified_files(&renamed.wheel.path), expected_files);
                harmless_count += 1;
            }
        }
    }

    // The test is meaningful only if each outcome occurs several times.
    let counts = [rejected_count, still_damaged_count, harmless_count];
    assert!(counts.iter().all(|count| *count > 5), "{counts:?}");
}
