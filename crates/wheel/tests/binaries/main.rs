//! Tests for the readers of binaries and device code.
//! They build each sample byte by byte, and then inspect it.

mod damage;
mod hip;
mod macos;
mod offload_samples;
mod samples;
mod sycl;
mod windows;

use std::io::{Cursor, Write};

use camino::Utf8Path;
use gpuwheel_model::{Result, text};
use gpuwheel_wheel::{Binary, Inspection};
use zip::{ZipWriter, write::SimpleFileOptions};

/// Writes `content` to a temporary file called `file_name`, and inspects that file.
fn inspect_bytes(file_name: &str, content: &[u8]) -> Result<Inspection> {
    let dir = tempfile::tempdir()?;
    let path = Utf8Path::from_path(dir.path()).unwrap().join(file_name);
    fs_err::write(&path, content)?;
    gpuwheel_wheel::inspect(&path)
}

fn inspect_binary(file_name: &str, content: &[u8]) -> Binary {
    inspect_bytes(file_name, content).unwrap().binaries.remove(0)
}

/// The message with which inspecting the file fails.
fn inspection_error(file_name: &str, content: &[u8]) -> String {
    inspect_bytes(file_name, content).unwrap_err().to_string()
}

/// Inspects a wheel with these files, each given as its path and content.
fn inspect_wheel(files: &[(&str, &[u8])]) -> Inspection {
    let wheel_file = ("demo-1.dist-info/WHEEL", &b"Tag: py3-none-any\n"[..]);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files.iter().chain([&wheel_file]) {
        archive.start_file(*path, SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    inspect_bytes("demo.whl", &archive.finish().unwrap().into_inner()).unwrap()
}

/// Lists each architecture with the size of its code, as in `sm_80=8 sm_90=8`.
fn code_sizes(binary: &Binary) -> String {
    text::join(binary.arch_bytes.iter().map(|(arch, bytes)| format!("{arch}={bytes}")), " ")
}

/// Lists the architectures with code that a GPU can run, as in `sm_80 sm_90`.
fn runnable_archs(binary: &Binary) -> String {
    text::join(&binary.runnable_archs, " ")
}

#[test]
fn files_that_only_start_like_binaries_are_ignored() {
    let long_text = "MZ is Mozambique. ".repeat(100);
    let static_libraries = samples::universal(samples::FAT_MAGIC, &[b"!<arch>\n", b"!<arch>\n"]);
    let files: [(&str, &[u8]); 7] = [
        ("Main.class", b"\xca\xfe\xba\xbe\0\0\0\x2d and a constant pool"),
        ("short.txt", b"MZ"),
        ("long.txt", long_text.as_bytes()),
        ("names.txt", b"MTLBuffer\nMTLDevice\n"),
        ("libfat.a", &static_libraries),
        ("placeholder.dll", b""),
        ("metal", b"kernel"),
    ];

    assert!(inspect_wheel(&files).binaries.is_empty());
    for (name, content) in files {
        assert!(inspection_error(name, content).contains("neither a wheel nor a binary"), "{name}");
    }
}
