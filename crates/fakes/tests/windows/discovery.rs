//! Tests of the fakes that gpuwheel asks when it searches for compilers: `vswhere`, `vcvarsall` and `nvcc`.

use gpuwheel_fakes::{
    CudaToolkit, LOG_VARIABLE, ToolsetTarget, VisualStudio, VisualStudioEdition, logged_calls,
};
use serde_json::Value;

use crate::machine::{FOLDER_WITH_SPACE, TestMachine, UNICODE_FOLDER};

#[test]
fn vswhere_filters_installations_by_its_options() {
    let machine = TestMachine::empty(UNICODE_FOLDER);
    let community_2019 = machine.install(&VisualStudio::new(VisualStudioEdition::Community, 2019, &[]));
    let build_tools_2022 =
        machine.install(&VisualStudio::new(VisualStudioEdition::BuildTools, 2022, &["14.44.35207"]));
    let preview =
        VisualStudio { is_prerelease: true, ..VisualStudio::new(VisualStudioEdition::Enterprise, 2026, &[]) };
    let preview_2026 = machine.install(&preview);

    let vswhere = machine.program_files.x86.join(r"Microsoft Visual Studio\Installer\vswhere.exe");
    let run_vswhere = |args: &str| machine.run_ok(&vswhere, &args.split_whitespace().collect::<Vec<_>>());
    let installation_paths = |args: &str| run_vswhere(&format!("{args} -utf8 -property installationPath"));

    assert_eq!(installation_paths(""), format!("{community_2019}\n"));
    assert_eq!(installation_paths("-products * -latest"), format!("{build_tools_2022}\n"));
    assert_eq!(installation_paths("-products * -prerelease -version 18"), format!("{preview_2026}\n"));
    assert_eq!(
        installation_paths("-products * -prerelease -version [17,18)"),
        format!("{build_tools_2022}\n")
    );
    assert_eq!(installation_paths("-requires Microsoft.VisualStudio.Component.VC.Tools.x86.x64"), "");

    let instances: Vec<Value> =
        serde_json::from_str(&run_vswhere("-products * -prerelease -format json -utf8")).unwrap();
    assert_eq!(instances.len(), 3);
    assert_eq!(instances[1]["displayName"], "Visual Studio Build Tools 2022");

    assert_eq!(machine.run(&vswhere, &["-everything"]).exit_code, 87);
}

#[test]
fn vcvarsall_loads_the_chosen_toolset() {
    let machine = TestMachine::empty(UNICODE_FOLDER);
    let build_tools =
        VisualStudio::new(VisualStudioEdition::BuildTools, 2022, &["14.29.30133", "14.44.35207"]);
    let root = machine
        .install(&VisualStudio { targets: &[ToolsetTarget::X64, ToolsetTarget::Arm64], ..build_tools });

    for (args, version, target) in [
        ("amd64", "14.44.35207", "x64"),
        ("x64 -vcvars_ver=14.29.30133", "14.29.30133", "x64"),
        ("amd64_arm64 -vcvars_ver=14.2", "14.29.30133", "arm64"),
    ] {
        let variables = machine.run_vcvarsall(&root, args).unwrap();
        let toolset_dir = format!(r"{root}\VC\Tools\MSVC\{version}\");
        assert_eq!(variables["VCTOOLSINSTALLDIR"], toolset_dir);
        assert_eq!(variables["VSCMD_ARG_TGT_ARCH"], target);
        assert!(variables["PATH"].starts_with(&format!(r"{toolset_dir}bin\Hostx64\{target};")));
        assert!(variables["WINDOWSSDKDIR"].starts_with(machine.program_files.x86.as_str()));
    }

    let error_for = |args| machine.run_vcvarsall(&root, args).unwrap_err().to_string();
    assert!(error_for("x64 -vcvars_ver=14.50").contains("'14.50' was not found"));
    assert!(error_for("mips").contains("Invalid argument found : mips"));
}

#[test]
fn a_copy_of_nvcc_keeps_its_version_and_logs_its_calls() {
    let mut machine = TestMachine::empty(FOLDER_WITH_SPACE);
    let log = machine.dir.join("calls");
    machine.variables.insert(LOG_VARIABLE.to_owned(), log.to_string());
    let root = CudaToolkit { major: 12, minor: 9 }.install(&machine.kit, &machine.program_files).unwrap();
    let nvcc_copy = machine.dir.join("copy.exe");
    fs_err::copy(root.join(r"bin\nvcc.exe"), &nvcc_copy).unwrap();

    assert!(machine.run_ok(&nvcc_copy, &["--version"]).contains("release 12.9,"));
    assert!(machine.run_ok(&nvcc_copy, &["--list-gpu-code"]).contains("sm_103\n"));
    assert_eq!(logged_calls(&log).unwrap()[1], [nvcc_copy.as_str(), "--list-gpu-code"]);
}
