//! Collects the headers that every pass of hipcc or icpx reads.
//!
//! These compilers process a source once for the host and once for each device, and some headers are
//! included in only one of those passes. Each pass overwrites the dependency file, so the passes are
//! also told to append to a shared list.

use std::{collections::HashSet, env, fs};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    depfile,
    key::{SYCL_HOST_COMPILER_OPTION, SYCL_HOST_FLAGS_OPTION},
};

/// The list to which every clang pass appends its headers, one on each line.
const SHARED_LIST_FILE: &str = "passes.txt";
/// The dependency file of a separate host compiler.
const HOST_DEPFILE: &str = "host.d";

/// Adds the options that make every pass list its headers, in files beside `main_depfile`.
pub(super) fn add_listing_options(args: &mut Vec<String>, main_depfile: &Utf8Path) {
    let shared_list = main_depfile.with_file_name(SHARED_LIST_FILE);
    for word in ["-header-include-file", shared_list.as_str(), "-sys-header-deps"] {
        args.extend(["-Xclang".to_owned(), word.to_owned()]);
    }

    // torch has icpx run g++ for the host pass, and icpx does not pass `-MD` on to it.
    let host_compiler_prefix = format!("{SYCL_HOST_COMPILER_OPTION}=");
    if args.iter().any(|word| word.starts_with(&host_compiler_prefix)) {
        let host_flags_prefix = format!("{SYCL_HOST_FLAGS_OPTION}=");
        let depfile_flags = format!("-MD -MF \"{}\"", main_depfile.with_file_name(HOST_DEPFILE));
        match args.iter_mut().rfind(|word| word.starts_with(&host_flags_prefix)) {
            Some(host_flags) => *host_flags += &format!(" {depfile_flags}"),
            None => args.push(host_flags_prefix + &depfile_flags),
        }
    }
}

/// Adds the headers that the passes listed beside `main_depfile` to `files`, without duplicates.
pub(super) fn add_listed_headers(files: &mut Vec<Utf8PathBuf>, main_depfile: &Utf8Path) {
    let read = |name: &str| fs::read_to_string(main_depfile.with_file_name(name)).unwrap_or_default();
    let shared_list = read(SHARED_LIST_FILE);
    // clang doubles each backslash in that list.
    let clang_headers = shared_list.lines().map(|line| Utf8PathBuf::from(line.replace(r"\\", r"\")));
    let host_headers = depfile::parse(&read(HOST_DEPFILE));

    let mut seen: HashSet<_> = files.iter().cloned().collect();
    for header in clang_headers.chain(host_headers) {
        // icpx generates temporary headers for one pass to hand to the next, and then removes them.
        let was_temporary = header.starts_with(env::temp_dir()) && !header.exists();
        if !was_temporary && seen.insert(header.clone()) {
            files.push(header);
        }
    }
}
