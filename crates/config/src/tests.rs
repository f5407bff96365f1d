//! How flags, variables and files combine into settings.

use gpuwheel_host::Env;
use gpuwheel_model::{Cause, Failure, Os, size::GIB, text};

use super::*;

fn resolve(
    flags: &[(&str, &str)],
    variables: &[(&str, &str)],
    files: &[(&str, &str)],
) -> Result<Settings, Failure> {
    let words = flags.iter().map(|(name, value)| ((*name).to_owned(), vec![(*value).to_owned()])).collect();
    let flags = Layer::from_flags(&words, "/cwd".into())?;
    let variables = Env::new(Os::Linux, variables.iter().copied().chain([("HOME", "/home/u")]));
    let file = |(path, content): &(&str, &str)| ConfigFile {
        path: path.into(),
        document: content.parse().unwrap(),
        is_downloaded: path.contains("sdist"),
    };
    Settings::resolve(&[flags], &variables, &files.iter().map(file).collect::<Vec<_>>(), "/cwd".into())
}

fn from_file(content: &str) -> Result<Settings, Failure> {
    resolve(&[], &[], &[("/p/gpuwheel.toml", content)])
}

#[test]
fn a_flag_beats_a_variable_beats_the_files() {
    let files = [
        ("/p/gpuwheel.toml", "jobs = 3\nmemory = '3GiB'\njob-memory = '3GiB'"),
        ("/p/pyproject.toml", "[tool.gpuwheel]\njob-memory = '4GiB'\nout = 'wheels'"),
    ];
    let settings =
        resolve(&[("jobs", "1")], &[("GPUWHEEL_JOBS", "2"), ("GPUWHEEL_MEMORY", "2GiB")], &files).unwrap();
    assert_eq!(settings.jobs, Some(Setting { value: 1, origin: "--jobs".into() }));
    assert_eq!(settings.memory, Some(Setting { value: 2 * GIB, origin: "GPUWHEEL_MEMORY".into() }));
    assert_eq!(settings.job_memory.unwrap().value, 3 * GIB);
    assert_eq!(settings.out, "/p/wheels");
    assert_eq!(settings.cache_dir, "/home/u/.cache/gpuwheel");
}

#[test]
fn a_file_may_spell_things_as_people_do() {
    for content in [
        "arch = '8.0;9.0'",
        "arch = ['8.0', 'H100']",
        "ARCH = [8.0, 90]",
        "schema = 1\n[tool.gpuwheel]\narch = '80 90'",
    ] {
        assert_eq!(
            text::join(from_file(content).unwrap().arch.unwrap().value.targets, ";"),
            "8.0;9.0",
            "{content}"
        );
    }
    assert!(from_file("no_provision = true").unwrap().no_provision);
}

#[test]
fn pairs_merge_by_key_across_layers() {
    let file = "env = { A = 'file', B = 1 }\n[config-settings]\ncmake.verbose = true\nsetup-args = ['-Da=1', '-Db=2']";
    let settings =
        resolve(&[("env", "A=x=y")], &[("GPUWHEEL_ENV", "C='two words'")], &[("/p/gpuwheel.toml", file)])
            .unwrap();
    assert_eq!(text::join(settings.env.values(), "|"), "x=y|1|two words");
    assert_eq!(settings.config_settings["cmake.verbose"], ["true"]);
    assert_eq!(settings.config_settings["setup-args"], ["-Da=1", "-Db=2"]);
}

#[test]
fn a_mistake_names_its_place_and_its_cure() {
    for (content, expected) in [
        ("arhc = '9.0'", "did you mean `arch`?"),
        ("python = 3.10", "needs quotes"),
        ("version = 1", "`schema`"),
        ("platform-tag = 'linux-x86_64'", "not a tag"),
        ("jobs = 0", "not a number of jobs"),
        ("memory = 12", "unit missing"),
        ("memory = ['1GiB', '2GiB']", "one value"),
        ("env = ['A B=1']", "cannot be set"),
        ("schema = 2", "schema 2"),
        ("job-memory = '1GiB'\njob_memory = '2GiB'", "twice"),
    ] {
        let failure = from_file(content).unwrap_err();
        assert_eq!(failure.cause, Cause::BadConfig);
        assert!(
            failure.message.contains(expected) && failure.message.contains("/p/gpuwheel.toml"),
            "{failure}"
        );
    }
    assert!(resolve(&[], &[("GPUWHEEL_ARCHS", "9.0")], &[]).unwrap().warnings[0].contains("GPUWHEEL_ARCH`"));
}

#[test]
fn a_downloaded_project_cannot_choose_programs_or_folders() {
    let settings =
        resolve(&[], &[], &[("/sdist/gpuwheel.toml", "out = '/etc'\npython = './run-me'\njobs = 2")])
            .unwrap();
    assert_eq!((settings.out, settings.python, settings.jobs.unwrap().value), ("/cwd/dist".into(), None, 2));
    assert_eq!(settings.warnings.len(), 2);
}

#[test]
fn a_short_torch_version_means_its_series() {
    let range = |given| {
        resolve(&[("torch", given)], &[], &[]).map(|settings| settings.torch.unwrap().value.to_string())
    };
    assert_eq!(
        ["2.9", "2.9.1+cu128", ">=2.8", "latest"].map(|given| range(given).unwrap()),
        ["==2.9.*", "==2.9.1+cu128", ">=2.8", ""]
    );
    assert!(range("newest").is_err());
}

#[test]
fn renaming_comes_from_every_layer() {
    let file = "name = 'n'\nlocal = 'cu130'\nrename-dependency = { a_b = 'file', c.d = 'file' }";
    let variables = [("GPUWHEEL_RENAME_DEPENDENCY", "A.B=variable e=variable"), ("GPUWHEEL_VERSION", "02")];
    let flags = [("local", ""), ("rename-dependency", "e=flag"), ("abi-tag", "abi3")];
    assert_eq!(
        resolve(&flags, &variables, &[("/p/gpuwheel.toml", file)])
            .unwrap()
            .renaming
            .describe_changes()
            .join(", "),
        "name n, version 2, no local part, abi-tag abi3, needs variable for a-b, needs file for c-d, needs flag for e"
    );
    assert!(from_file("").unwrap().renaming.is_empty());
}

#[test]
fn an_added_layer_has_its_rank_and_its_origin() {
    let settings = resolve(&[("jobs", "1")], &[], &[]).unwrap();
    let options = Options {
        jobs: Some(values::JobCount(8)),
        memory: Some(values::LargeSize(GIB)),
        ..Options::default()
    };
    let layer = Layer::derived("the lock", options);

    let with_defaults = settings.with_defaults(layer.clone()).unwrap();
    assert_eq!(with_defaults.jobs, Some(Setting { value: 1, origin: "--jobs".into() }));
    assert_eq!(with_defaults.memory, Some(Setting { value: GIB, origin: "the lock".into() }));
    assert_eq!(with_defaults.get(|options| &options.memory).unwrap().0, GIB);
    let overridden = settings.overridden_by(layer).unwrap();
    assert_eq!(overridden.jobs, Some(Setting { value: 8, origin: "the lock".into() }));
    assert_eq!(settings.memory, None);
}

#[test]
fn every_option_but_a_switch_says_what_to_give() {
    for option in catalog::all() {
        let is_switch = option.arity == catalog::Arity::Switch;
        assert_eq!(option.what_to_give == "true or false", is_switch, "{}", option.name);
    }
}

#[test]
fn any_text_for_any_option_is_accepted_or_refused_by_name() {
    let mut random = fastrand::Rng::with_seed(53);
    let pieces =
        ["", " ", "1", "9.0", "GiB", "=", ";", "~/", "://", "true", "cuda", "é", "\0", "-", "+", "a"];
    for _ in 0..2000 {
        let option = random.choice(catalog::all()).unwrap();
        let text: String = (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect();
        let words = [(option.name.clone(), vec![text])].into();
        if let Err(failure) = Layer::from_flags(&words, "/cwd".into()) {
            assert_eq!(failure.cause, Cause::BadUsage, "{words:?}");
            assert!(failure.message.starts_with(&format!("--{}: ", option.name)), "{failure}");
        }
    }
}
