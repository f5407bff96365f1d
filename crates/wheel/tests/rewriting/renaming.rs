//! Tests what renaming a wheel changes, and what it leaves as it is.

use gpuwheel_model::{Cause, Renaming};
use zip::write::SimpleFileOptions;

use crate::*;

#[test]
fn only_the_file_name_dist_info_and_data_folder_get_the_new_name() {
    let dir = TestDir::new();
    let input = wheel_with(&[
        ("old_name/vendored/other-2.dist-info/RECORD", "vendored"),
        ("old_name.libs/liba.so", "library"),
        ("Old.Name-1.0.data/scripts/tool", "script"),
        ("old_name/", ""),
        ("old_name/a, \"é\".txt", "quoted"),
        ("old_name-1.0.dist-info/licenses/METADATA", "licence"),
        ("old_name-1.0.dist-info/RECORD.jws", "signature"),
        ("old_name-1.0.dist-info/RECORD.p7s", "signature"),
    ]);
    let renaming = Renaming { version: "2!3.0RC1+A".parse().ok(), ..to_new_name() };
    let renamed = dir.rename_wheel(FILE_NAME, &input, &renaming).unwrap();

    assert_eq!(renamed.wheel.path, dir.out_dir.join("new_name-2!3.0rc1+a-py3-none-any.whl"));
    assert!(renamed.warnings.is_empty(), "{:?}", renamed.warnings);
    let expected_files = [
        ("new_name-2!3.0rc1+a.data/scripts/tool", "script"),
        ("old_name.libs/liba.so", "library"),
        ("old_name/a, \"é\".txt", "quoted"),
        ("old_name/vendored/other-2.dist-info/RECORD", "vendored"),
        ("new_name-2!3.0rc1+a.dist-info/METADATA", "Name: New.Name\nVersion: 2!3.0rc1+a\n"),
        ("new_name-2!3.0rc1+a.dist-info/WHEEL", WHEEL_CONTENT),
        ("new_name-2!3.0rc1+a.dist-info/licenses/METADATA", "licence"),
    ]
    .map(|(path, content)| (path.to_owned(), content.to_owned()));
    assert_eq!(read_verified_files(&renamed.wheel.path), expected_files);

    // The input wheel is not modified.
    assert_eq!(fs_err::read(dir.path.join(FILE_NAME)).unwrap(), input);
}

#[test]
fn new_tags_go_into_the_file_name_and_the_wheel_file() {
    let dir = TestDir::new();
    let renaming = Renaming { platform_tag: Some("linux_a.linux_b".into()), ..Renaming::default() };
    let new_tags =
        "Tag: py2-none-linux_a\nTag: py2-none-linux_b\nTag: py3-none-linux_a\nTag: py3-none-linux_b\n";

    // The old tags come from the file name if it is well formed, and otherwise from the WHEEL file.
    for (file_name, wheel_file_before, wheel_file_after) in [
        (
            "old_name-1.0-7x-py2.py3-none-any.whl",
            "Tag: cp3-old-stale\nBuild: 7x",
            format!("Build: 7x\n{new_tags}"),
        ),
        (
            "download (1).whl",
            "\u{feff}TAG: py3-none-any\r\nBuild: 7x\r\ntag:\r\n py2-none-any\r\n\r\n",
            format!("Build: 7x\n{new_tags}\n").replace('\n', "\r\n"),
        ),
    ] {
        let input = zip_with(&[METADATA, (WHEEL_PATH, wheel_file_before)]);
        let output_path = dir.rename_wheel(file_name, &input, &renaming).unwrap().wheel.path;
        assert_eq!(output_path.file_name(), Some("old_name-1.0-7x-py2.py3-none-linux_a.linux_b.whl"));
        assert_eq!(read_verified_files(&output_path)[1], (WHEEL_PATH.to_owned(), wheel_file_after));
    }
}

/// The data of the file at `index`, exactly as the archive stores it.
fn read_compressed_data(archive_path: &Utf8Path, index: usize) -> Vec<u8> {
    let mut data = Vec::new();
    open_zip(archive_path).by_index_raw(index).unwrap().read_to_end(&mut data).unwrap();
    data
}

#[test]
fn unchanged_files_are_not_recompressed() {
    let dir = TestDir::new();
    let content: String = (0..5000_u32).map(|number| number.pow(2).to_string()).collect();
    let input = zip_with_options(&[("fast", &content), ("stored", &content), METADATA, WHEEL], |path| {
        if path == "stored" {
            uncompressed()
        } else {
            SimpleFileOptions::default().compression_level(Some(1))
        }
    });

    let input_path = dir.path.join(FILE_NAME);
    let output_path = dir.rename_wheel(FILE_NAME, &input, &to_new_name()).unwrap().wheel.path;
    for index in 0..2 {
        assert_eq!(read_compressed_data(&output_path, index), read_compressed_data(&input_path, index));
    }
}

#[test]
fn a_hash_is_copied_from_record_unless_its_row_is_missing_or_visibly_wrong() {
    let dir = TestDir::new();
    let rename_with_record = |record: &str| {
        let files = [
            ("a", "one"),
            ("b", "two"),
            ("c", "three"),
            ("d", "four"),
            METADATA,
            WHEEL,
            (RECORD_PATH, record),
        ];
        dir.rename_wheel(FILE_NAME, &zip_with(&files), &to_new_name()).unwrap()
    };

    // The row of `a` is unusual but usable, and `d` has no row.
    let padded_hash = format!("a,{}=,3\r\n\r\n", record_hash("one"));
    let wrong_size = record_row("b", "longer");
    let weak_hash = "c,md5=x,5\n";
    let record = format!("{padded_hash}{wrong_size}{weak_hash}{}", record_row(WHEEL_PATH, WHEEL_CONTENT));
    let corrected = rename_with_record(&record);
    assert!(corrected.warnings[0].contains("3 files, such as b"), "{:?}", corrected.warnings);
    assert_eq!(read_verified_files(&corrected.wheel.path).len(), 6);

    // A wrong hash with the right size is kept.
    // Hashing the file again would hide tampering from a later check.
    let wrong_hash = record_row("a", "ONE");
    let tampered_path = rename_with_record(&wrong_hash).wheel.path;
    let new_record = std::io::read_to_string(open_zip(&tampered_path).by_index(6).unwrap()).unwrap();
    assert!(new_record.starts_with(&wrong_hash), "{new_record}");
}

#[test]
fn an_impossible_renaming_is_rejected_and_writes_nothing() {
    let dir = TestDir::new();

    let with_clashing_folders =
        wheel_with(&[("old_name-1.0.data/data/a", ""), ("new_name-1.0.data/data/a", "")]);
    let failure = dir.rename_wheel(FILE_NAME, &with_clashing_folders, &to_new_name()).unwrap_err();
    assert!(failure.message.contains("two files"));

    let to_long_name = Renaming { name: Some("a".repeat(250)), ..Renaming::default() };
    let failure = dir.rename_wheel(FILE_NAME, &wheel_with(&[]), &to_long_name).unwrap_err();
    assert!(failure.message.contains("longer than 255"));

    let without_metadata = zip_with(&[WHEEL]);
    let failure = dir.rename_wheel(FILE_NAME, &without_metadata, &to_new_name()).unwrap_err();
    assert_eq!(failure.cause, Cause::BadInput);

    assert!(!dir.has_output());
}
