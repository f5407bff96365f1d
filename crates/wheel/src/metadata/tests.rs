//! Tests for renaming a wheel and its dependencies in METADATA.

use fastrand::Rng;

use super::*;

/// An empty `name` or `version` leaves it unchanged. Each of `dependencies` is `OLD=NEW`.
fn changes(name: &str, version: &str, local: Option<&str>, dependencies: &[&str]) -> Renaming {
    Renaming {
        name: renaming::parse_name(name).ok(),
        version: version.parse().ok(),
        local: local.map(|local| renaming::parse_local(local).unwrap()),
        dependencies: dependencies.iter().map(|pair| renaming::parse_dependency(pair).unwrap()).collect(),
        ..Renaming::default()
    }
}

/// What `changes` make of `requirement` in the METADATA of `Own.Name` 1.0+cu128.
fn renamed_requirement(requirement: &str, changes: &Renaming) -> String {
    let before = format!("Name: Own.Name\nVersion: 1.0+cu128\nRequires-Dist: {requirement}");
    let after = String::from_utf8(rename(before.as_bytes(), None, changes).unwrap().content).unwrap();
    let (_, requirement) = after.split_once("Requires-Dist: ").unwrap();
    requirement.to_owned()
}

#[test]
fn a_requirement_on_the_wheel_itself_stays_satisfiable() {
    for (before, version, local, after) in [
        ("own_name[a]==1.0; extra == 'all'", "2.0", None, "new[a]==2.0; extra == 'all'"),
        ("own-name (==1.0.0)", "2.0+x", None, "new (==2.0)"),
        ("OWN-NAME == 1.0", "", Some("rocm7"), "new == 1.0"),
        ("own-name==1.0+cu128", "", Some("rocm7"), "new==1.0+rocm7"),
        ("own-name==1.0+cu128", "", Some(""), "new==1.0"),
        ("own-name===1.0+cu128", "2+x", Some("y"), "new===2+y"),
        ("own-name>=0.5, <2", "2.1", None, "new>=0.5, ==2.1"),
        ("own-name==0.9", "2.0", None, "new==0.9"),
        ("own-name; python_version=='1.0'", "2.0", None, "new; python_version=='1.0'"),
        ("own-name @ file:///a?v==1.0", "2.0", None, "new @ file:///a?v==1.0"),
        ("own-name-extras==1.0", "2.0", None, "own-name-extras==1.0"),
    ] {
        assert_eq!(renamed_requirement(before, &changes("new", version, local, &[])), after);
    }
}

#[test]
fn each_dependency_is_renamed_only_once_so_two_can_be_swapped() {
    let swap = changes("", "2", None, &["a=b", "b=a", "own-name=other"]);
    let after = ["A>1", "b[a]", "own-name==1.0"].map(|requirement| renamed_requirement(requirement, &swap));
    assert_eq!(after, ["b>1", "a[a]", "other==1.0"]);

    let same_as_wheel = changes("new", "2", None, &["own-name=New"]);
    assert_eq!(renamed_requirement("own-name==1.0", &same_as_wheel), "new==2");
}

#[test]
fn a_local_version_that_only_the_file_name_has_is_kept() {
    let new_version = |file_name_version: &str| {
        let renamed =
            rename(b"Name: a\nVersion: 2.8", file_name_version.parse().ok(), &changes("b", "", None, &[]));
        renamed.unwrap().version.to_string()
    };
    assert_eq!(new_version("2.8+cu12torch2.8abiTRUE"), "2.8+cu12torch2.8abitrue");
    assert_eq!(new_version("2.9+cu12"), "2.8");
}

#[test]
fn a_missing_repeated_or_invalid_name_or_version_is_rejected() {
    for (content, expected) in [
        ("Version: 1\n\nName: a", "no Name"),
        ("Name: a\nname: b\nVersion: 1", "more than one Name"),
        ("Name: ../a\nVersion: 1", "needs --name"),
        ("Name: a\nVersion: dev", "needs --version"),
    ] {
        let error = rename(content.as_bytes(), None, &changes("", "", Some("x"), &[])).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }

    // An invalid name and version do not matter when both are replaced.
    assert!(rename(b"Name: ../a\nVersion: dev", None, &changes("a", "1", None, &[])).is_ok());
}

fn choose<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

fn with_random_case(random: &mut Rng, word: &str) -> String {
    word.chars()
        .map(|letter| if random.bool() { letter.to_ascii_uppercase() } else { letter.to_ascii_lowercase() })
        .collect()
}

/// A random spelling of the package `name` that normalises to the same name.
fn with_random_spelling(random: &mut Rng, name: &str) -> String {
    with_random_case(random, name).replace('-', choose(random, &["-", "_", ".", "-_"]))
}

/// A header with its value before renaming, and the value that is expected afterwards.
struct SampleHeader {
    name: &'static str,
    before: String,
    after: String,
}

impl SampleHeader {
    fn unchanged(name: &'static str, value: &str) -> Self {
        Self { name, before: value.to_owned(), after: value.to_owned() }
    }
}

fn random_requirement(random: &mut Rng) -> SampleHeader {
    let extras = choose(random, &["", "[old-dep]", " [a, b]"]);
    let [pin, updated_pin] =
        random.choice([["", ""], ["==1.0", "==2.0"], ["\n (>0,\n ==1.0)", "\n (>0,\n ==2.0)"]]).unwrap();
    let marker = choose(random, &["", "; extra == 'old-dep'", " ;\n\tos_name=='a,==1.0' and (extra=='é')"]);
    let package = choose(random, &["own", "old-dep", "old-dep-two", "very-old-dep", "olddep"]);

    let before = format!("{}{extras}{pin}{marker}", with_random_spelling(random, package));
    let after = match package {
        "own" => format!("New.Own{extras}{updated_pin}{marker}"),
        "old-dep" => format!("fresh{extras}{pin}{marker}"),
        _ => before.clone(),
    };
    SampleHeader { name: "Requires-Dist", before, after }
}

/// A METADATA file, and the expected result of renaming `own` to `New.Own` 2.0 and
/// `old-dep` to `fresh` in it.
struct SampleMetadata {
    before: Vec<u8>,
    after: Vec<u8>,
}

fn random_metadata(random: &mut Rng) -> SampleMetadata {
    let mut headers = vec![
        SampleHeader { name: "Name", before: with_random_case(random, "own"), after: "New.Own".to_owned() },
        SampleHeader { name: "Version", before: "1.0".to_owned(), after: "2.0".to_owned() },
        SampleHeader::unchanged("License", "MIT\n \n        Name: own\n\tRequires-Dist: old-dep"),
        SampleHeader::unchanged("Metadata-Version", "2.4"),
        SampleHeader::unchanged("Provides-Extra", "old-dep"),
    ];
    for _ in 0..random.usize(..6) {
        headers.push(random_requirement(random));
    }
    random.shuffle(&mut headers);

    // Renaming drops a byte-order mark.
    let mut before = choose(random, &["", "\u{feff}"]).to_owned();
    let mut after = String::new();
    for header in headers {
        let name = with_random_case(random, header.name);
        let leading_space = choose(random, &[" ", "", "\t ", "\n  "]);
        let trailing_space = choose(random, &["", " "]);
        before += &format!("{name}:{leading_space}{}{trailing_space}\n", header.before);
        after += &format!("{name}:{leading_space}{}{trailing_space}\n", header.after);
    }

    let line_ending = choose(random, &["\n", "\r\n", "\r"]);
    let has_body = random.bool();
    let body = b"Name: own\r\nVersion: 1.0\nRequires-Dist: old-dep\n\xff Latin-1";
    let to_file = |headers: String| {
        if has_body {
            [(headers + "\n").replace('\n', line_ending).as_bytes(), body].concat()
        } else {
            headers.trim_end_matches('\n').replace('\n', line_ending).into_bytes()
        }
    };
    SampleMetadata { before: to_file(before), after: to_file(after) }
}

#[test]
fn only_names_and_versions_change_however_the_file_is_formatted() {
    let mut random = Rng::with_seed(1);
    let changes = changes("New.Own", "2.0", None, &["Old_Dep=fresh", "absent=x"]);
    for _ in 0..1000 {
        let sample = random_metadata(&mut random);
        let renamed = rename(&sample.before, None, &changes).unwrap();
        assert_eq!(renamed.content.escape_ascii().to_string(), sample.after.escape_ascii().to_string());

        let requires_old_dep = memchr::memmem::find(&sample.after, b"fresh").is_some();
        assert_eq!(renamed.unmatched_dependencies.contains("old-dep"), !requires_old_dep);
        assert!(renamed.unmatched_dependencies.contains("absent"));
    }
}

#[test]
fn renaming_a_damaged_file_a_second_time_changes_nothing() {
    let mut random = Rng::with_seed(2);
    let changes = changes("New.Own", "2.0", None, &["old-dep=fresh"]);
    let mut accepted_count = 0;
    for _ in 0..2000 {
        let mut damaged = random_metadata(&mut random).before;
        for _ in 0..random.usize(1..5) {
            let offset = random.usize(..damaged.len());
            damaged[offset] = *random.choice(b"\n\r :;,([=\xff\xc3\0").unwrap();
        }

        if let Ok(renamed) = rename(&damaged, None, &changes) {
            assert_eq!(rename(&renamed.content, None, &changes).unwrap().content, renamed.content);
            accepted_count += 1;
        }
    }

    // The test is meaningful only if many files are accepted and many are rejected.
    assert!((200..1900).contains(&accepted_count), "{accepted_count}");
}
