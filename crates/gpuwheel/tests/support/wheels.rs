//! Writes wheels directly, for tests whose input is a wheel and not a project.

use std::io::Write;

use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::sandbox::Sandbox;

impl Sandbox {
    /// Writes an uncompressed wheel whose name, version and tag come from its file name.
    ///
    /// `extra_metadata` is appended to METADATA. `files` has each file's path and content.
    /// A content of `@PATH` copies that file from the sandbox, and marks it executable.
    pub(crate) fn write_wheel(&self, path: &str, extra_metadata: &str, files: &[(&str, &str)]) {
        let path = self.dir.join(path);
        let name_fields: Vec<_> = path.file_stem().unwrap().splitn(3, '-').collect();
        let [name, version, tag] = name_fields[..] else { panic!("{path} is not a wheel's name") };

        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        let mut zip = ZipWriter::new(fs_err::File::create(&path).unwrap());
        let mut add_file = |path: &str, mode: u32, content: &[u8]| {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            zip.start_file(path, options.unix_permissions(mode)).unwrap();
            zip.write_all(content).unwrap();
        };

        for (path, content) in files {
            match content.strip_prefix('@') {
                Some(source) => add_file(path, 0o755, &fs_err::read(self.dir.join(source)).unwrap()),
                None => add_file(path, 0o644, content.as_bytes()),
            }
        }
        for (file, content) in [
            (
                "METADATA",
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{extra_metadata}"),
            ),
            ("WHEEL", format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")),
            ("RECORD", String::new()),
        ] {
            add_file(&format!("{name}-{version}.dist-info/{file}"), 0o644, content.as_bytes());
        }
        zip.finish().unwrap();
    }
}
