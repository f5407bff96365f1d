//! The JSON schema from `gpuwheel schema` accepts the same configurations as gpuwheel itself.

use crate::support::Sandbox;

/// Validates the files in its arguments, and prints each invalid one's path with its first error.
const VALIDATE: &str = r#"
import json, sys, tomllib, jsonschema
schema = json.load(open("schema.json"))
validator = jsonschema.validators.validator_for(schema, default=None)
validator.check_schema(schema)
for path in sys.argv[1:]:
    document = tomllib.load(open(path, "rb"))
    if path.endswith("pyproject.toml"):
        document = document.get("tool", {}).get("gpuwheel", {})
    for error in list(validator(schema).iter_errors(document))[:1]:
        print(path, error.message)
"#;

const VALID_CONFIGS: [&str; 4] = [
    "arch = [8.0, 90, 'h100']\nmanylinux = 2_28\njobs = 2\ntimings = true\nexclude = 'libav*'",
    "env = ['A=1']\nrename-dependency = 'a=b'\n[config-setting]\ncmake.verbose = true",
    "[[matrix.set]]\nos = 'linux'\noptions = { arch = '9.0', repair = true, env = { A = 1 } }",
    "[test]\ncommand = ['a', 'b']\naxes = { ffmpeg = [7, '8'] }",
];

const INVALID_CONFIGS: [&str; 14] = [
    "arhc = '9.0'",
    "install = true",
    "jobs = 0",
    "python = 3.10",
    "scheduler = 'fast'",
    "offline = 'maybe'",
    "env = ['A']",
    "schema = 2",
    "[matrix]\nsystem = 'linux'",
    "[matrix]\nnaming = 'mine'",
    "[[matrix.set]]\noptions = { arhc = '9.0' }",
    "[[prerequisite]]\nname = 'sourceless'",
    "[test]\ncommands = 'a'",
    "[workflow]\nbranch = 1",
];

/// One line for each file that Python's `jsonschema` rejects. The shell expands `files`.
pub(crate) fn schema_errors(sandbox: &Sandbox, files: &str) -> String {
    let site_dir = gpuwheel_devkit::from_pypi(&["jsonschema"]).unwrap();
    sandbox.write("validate.py", VALIDATE);
    sandbox.shell(&format!(
        "$GPUWHEEL schema > schema.json; PYTHONPATH='{site_dir}' python3 validate.py {files}"
    ))
}

#[test]
fn schema_accepts_the_configurations_in_the_examples_and_the_manual() {
    let sandbox = Sandbox::new();
    let repository = gpuwheel_devkit::repository();
    let mut pages = gpuwheel_host::list_dir(repository.join("docs"));
    pages.retain(|page| page.extension() == Some("md"));

    for page in pages {
        let markdown = fs_err::read_to_string(&page).unwrap();
        let blocks = markdown.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        // A block that begins with a comment is one of Cargo's files, and the comment names it.
        for (index, block) in blocks.filter(|block| !block.starts_with("# ")).enumerate() {
            let file_name = if block.contains("[tool.") { "pyproject.toml" } else { "gpuwheel.toml" };
            sandbox.write(&format!("manual/{}-{index}-{file_name}", page.file_stem().unwrap()), block);
        }
    }

    let files =
        format!("manual/* '{repository}'/examples/*/pyproject.toml '{repository}'/examples/*/gpuwheel.toml");
    assert_eq!(schema_errors(&sandbox, &files), "");
}

#[test]
fn schema_and_gpuwheel_both_accept_valid_configurations() {
    let sandbox = Sandbox::new();
    for (index, config) in VALID_CONFIGS.iter().enumerate() {
        sandbox.write(&format!("case-{index}/gpuwheel.toml"), config);
        sandbox.shell(&format!("$GPUWHEEL matrix case-{index}"));
    }

    assert_eq!(schema_errors(&sandbox, "case-*/*"), "");
}

#[test]
fn schema_and_gpuwheel_both_reject_invalid_configurations() {
    let sandbox = Sandbox::new();
    for (index, config) in INVALID_CONFIGS.iter().enumerate() {
        sandbox.write(&format!("case-{index}/gpuwheel.toml"), config);
        assert_eq!(sandbox.run(&format!("matrix case-{index}")).exit_code, 2, "{config}");
    }

    let errors = schema_errors(&sandbox, "case-*/*");
    assert_eq!(errors.lines().count(), INVALID_CONFIGS.len(), "{errors}");
}
