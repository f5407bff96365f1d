//! Builds the libraries that a project's script links, and that its README tells people to build with CMake first.

use gpuwheel_host::Env;
use gpuwheel_model::Result;
use gpuwheel_process::Command;

use crate::{monitor::Monitor, prepared::PreparedBuild};

/// Builds the plan's own libraries, and lets the linker find them through `env`.
pub(super) fn build_all(prepared: &PreparedBuild, env: &mut Env, monitor: &mut Monitor) -> Result<()> {
    let PreparedBuild { context, project, plan, .. } = prepared;
    if plan.own_libraries.is_empty() {
        return Ok(());
    }
    let build_dir = plan.own_libraries_dir(project);
    let library_dir = build_dir.join("lib");
    let cmake = |args: Vec<String>| {
        let program = env.which("cmake").map_or_else(|| "cmake".to_owned(), |path| path.into_string());
        Command {
            argv: [vec![program], args].concat(),
            dir: project.root.clone(),
            env: env.for_child_process(),
        }
    };

    let mut configure: Vec<_> = ["-G", "Ninja", "-S", ".", "-B", build_dir.as_str()].map(String::from).into();
    configure
        .extend(["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_POSITION_INDEPENDENT_CODE=ON"].map(String::from));
    configure.extend(shlex::split(env.get("CMAKE_ARGS").unwrap_or_default()).unwrap_or_default());
    let build = [
        vec!["--build".to_owned(), build_dir.to_string(), "--target".to_owned()],
        plan.own_libraries.clone(),
    ];

    context.step(&format!("Build {} with CMake", plan.own_libraries.join(" and ")), || {
        monitor.run(&cmake(configure), "the project's CMake build failed")?;
        monitor.run(&cmake(build.concat()), "the project's CMake build failed")?;

        // The project decides where in the build folder each library goes, so they are gathered afterwards.
        let file_names: Vec<_> = plan
            .own_libraries
            .iter()
            .flat_map(|name| [format!("lib{name}.so"), format!("lib{name}.a")])
            .collect();
        let is_library = |file: &walkdir::DirEntry| {
            file_names.iter().any(|name| file.file_name().to_string_lossy().starts_with(name))
        };
        let libraries: Vec<_> =
            walkdir::WalkDir::new(&build_dir).into_iter().flatten().filter(is_library).collect();
        fs_err::create_dir_all(&library_dir)?;
        for library in libraries.iter().filter(|library| !library.path().starts_with(&library_dir)) {
            fs_err::copy(library.path(), library_dir.as_std_path().join(library.file_name()))?;
        }
        Ok(())
    })?;
    for variable in ["LIBRARY_PATH", "LD_LIBRARY_PATH"] {
        env.prepend_search_path(variable, std::slice::from_ref(&library_dir));
    }
    Ok(())
}
