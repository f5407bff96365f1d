//! The scripts from `gpuwheel completions` work in real shells.

use crate::support::Sandbox;

/// Prints one line of completions for the last word of each line in the file `typed`.
const COMPLETE_IN_BASH: &str = r#"completions=$($GPUWHEEL completions bash) || exit
eval "$completions"
while read -ra COMP_WORDS; do
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _gpuwheel gpuwheel "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
done < typed"#;

/// What bash offers when Tab is pressed after each of these arguments of gpuwheel.
fn bash_completions(sandbox: &Sandbox, typed_args: &[&str]) -> Vec<String> {
    let typed: String = typed_args.iter().map(|args| format!("gpuwheel {args}\n")).collect();
    sandbox.write("typed", &typed);
    sandbox.write("complete.bash", COMPLETE_IN_BASH);
    sandbox.shell("bash complete.bash").lines().map(str::to_owned).collect()
}

#[test]
fn bash_completes_every_subcommand_and_flag() {
    let sandbox = Sandbox::new();
    let mut full_lines = Vec::new();
    for subcommand in sandbox.subcommands() {
        let help = sandbox.shell(&format!("$GPUWHEEL {subcommand} -h"));
        for option_line in help.lines().filter(|line| line.trim_start().starts_with('-')) {
            if let Some(flag) = option_line.split([' ', '[']).find(|word| word.starts_with("--")) {
                full_lines.push(format!("{subcommand} {flag}"));
            }
        }
        full_lines.push(subcommand);
    }

    let without_last_letter: Vec<_> = full_lines.iter().map(|line| &line[..line.len() - 1]).collect();
    let completions = bash_completions(&sandbox, &without_last_letter);

    assert_eq!(completions.len(), full_lines.len());
    for (line, offered) in full_lines.iter().zip(completions) {
        let last_word = line.rsplit(' ').next().unwrap();
        assert!(offered.split(' ').any(|word| word == last_word), "{line}: {offered}");
    }
}

#[test]
fn bash_completes_values() {
    let typed =
        ["plan --scheduler g", "build-wheel --accelerator cu", "matrix --os macos", "cache clean too"];

    assert_eq!(bash_completions(&Sandbox::new(), &typed), ["governor", "cuda", "macos-arm64", "toolkits"]);
}

#[test]
fn powershell_completes_a_flag() {
    let bin_dir = gpuwheel_devkit::from_conda(&["powershell"]).unwrap();
    let sandbox = Sandbox::new()
        .with_env("DOTNET_ROOT", bin_dir.join("../lib/dotnet"))
        .with_env("POWERSHELL_TELEMETRY_OPTOUT", "1")
        .with_env("LC_ALL", "C.UTF-8");
    sandbox.write(
        "complete.ps1",
        "& $env:GPUWHEEL completions powershell | Out-String | Invoke-Expression
         (TabExpansion2 'gpuwheel build-wheel --inst' 27).CompletionMatches.CompletionText",
    );

    assert_eq!(sandbox.shell(&format!("{bin_dir}/pwsh -NoProfile -File complete.ps1")), "--install");
}
