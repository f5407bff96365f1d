//! Finds the *switches* of a project: the variables and CMake options that turn its GPU build on.
//!
//! They are guessed from their names, for projects that gpuwheel has no profile for.

use std::collections::{BTreeMap, BTreeSet};

use gpuwheel_model::Vendor;

use super::script_text::{string_literals, strip_comments};

/// A name with one of these words, such as `BUILD_NO_CUDA`, does something other than turn a GPU build on.
const NON_ENABLING_WORDS: [&str; 15] = [
    "NO", "DISABLE", "SKIP", "WITHOUT", "ONLY", "STATIC", "SYSTEM", "TEST", "TESTS", "DEBUG", "CLANG",
    "EXAMPLES", "BUNDLE", "BUNDLED", "VERBOSE",
];

/// A name with one of these words, such as `CUDA_HOME`, holds a setting rather than a yes or no.
const SETTING_WORDS: [&str; 12] = [
    "ARCH", "ARCHS", "DEVICES", "DIR", "FLAGS", "HOME", "LIST", "PATH", "ROOT", "THREADS", "VERSION", "NVCC",
];

/// Returns the vendor whose GPU build a variable or CMake option called `name` turns on.
pub fn vendor_of_switch(name: &str) -> Option<Vendor> {
    let words: Vec<_> = name.split('_').collect();
    if words.iter().any(|word| NON_ENABLING_WORDS.contains(word)) {
        return None;
    }

    // The patterns match names such as `CUDA_ENABLED`, `GGML_CUDA` and `DEMO_USE_CUDA`.
    let vendor_word = match words[..] {
        [.., word, "ENABLED"] | [_, word] | [.., "USE" | "WITH" | "ENABLE" | "BUILD" | "FORCE", word] => word,
        _ => return None,
    };
    match vendor_word {
        "CUDA" => Some(Vendor::Cuda),
        "HIP" | "ROCM" => Some(Vendor::Rocm),
        "SYCL" | "XPU" => Some(Vendor::Xpu),
        "METAL" | "MPS" => Some(Vendor::Metal),
        _ => None,
    }
}

/// Returns the variables such as `USE_CUDA` and `DEMO_FORCE_BUILD` that `setup.py` reads, each with the
/// value that the script takes for yes.
pub(super) fn switch_variables(setup_script: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for line in lines_reading_environment(setup_script) {
        let mut literals = string_literals(line);
        let Some(name) =
            literals.find(|name| vendor_of_switch(name).is_some() || name.ends_with("FORCE_BUILD"))
        else {
            continue;
        };
        let later_literals: Vec<_> = literals.collect();
        variables.insert(name.to_owned(), value_for_yes(&later_literals).to_owned());
    }
    variables
}

/// Chooses a switch's value from the literals after its name, as in `getenv("USE_CUDA", "OFF") == "ON"`.
fn value_for_yes<'a>(literals: &[&'a str]) -> &'a str {
    let means_yes = |literal: &str| ["1", "true", "on", "yes"].contains(&literal.to_lowercase().as_str());
    if let Some(compared_value) = literals.iter().find(|literal| means_yes(literal)) {
        return compared_value;
    }

    // The line compares with nothing, so use the opposite of the default value.
    match literals.first().copied() {
        Some("OFF") => "ON",
        Some("FALSE") => "TRUE",
        _ => "1",
    }
}

/// Returns the variables that `setup.py` reads and whose names merely suggest that they turn a GPU build on.
pub(super) fn possible_switch_variables(setup_script: &str) -> BTreeSet<String> {
    lines_reading_environment(setup_script)
        .flat_map(string_literals)
        .filter(|name| is_possible_switch(name))
        .map(str::to_owned)
        .collect()
}

fn is_possible_switch(name: &str) -> bool {
    let has_any_of = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    has_any_of(&["CUDA", "GPU", "HIP", "ROCM", "SYCL", "XPU"])
        && !has_any_of(&SETTING_WORDS)
        && !has_any_of(&NON_ENABLING_WORDS)
}

fn lines_reading_environment(setup_script: &str) -> impl Iterator<Item = &str> {
    setup_script.lines().filter(|line| line.contains("getenv") || line.contains("environ"))
}

/// Returns the switches that a `CMakeLists.txt` declares with `option(...)`.
pub(super) fn cmake_switch_options(cmake_script: &str) -> BTreeSet<String> {
    // Most CMake files name no vendor, and need no closer look.
    let vendor_words = ["CUDA", "HIP", "ROCM", "SYCL", "XPU", "METAL", "MPS"];
    if !vendor_words.iter().any(|word| cmake_script.contains(word)) {
        return BTreeSet::new();
    }

    // After splitting at opening brackets, a piece ends with a command's name and the next one starts
    // with that command's arguments.
    let code = strip_comments(cmake_script);
    let pieces: Vec<_> = code.split('(').collect();

    let mut options = BTreeSet::new();
    for [before_bracket, after_bracket] in pieces.array_windows() {
        if !before_bracket.trim_end().to_lowercase().ends_with("option") {
            continue;
        }
        let arguments = after_bracket.split(')').next().unwrap_or_default();
        if let Some(name) = arguments.split_whitespace().next()
            && vendor_of_switch(name).is_some()
        {
            options.insert(name.to_owned());
        }
    }
    options
}
