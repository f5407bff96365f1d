//! Hashes the files that a compiler consists of.
//!
//! The object cache puts these digests in its keys. A cached object can then be reused under another
//! path or on another machine, but never with a different compiler.

use anyhow::{Context, anyhow};
use camino::Utf8PathBuf;
use gpuwheel_host::{CacheBucket, Env, file_stamp, list_dir, run_probe};
use gpuwheel_model::{Os, Result, digest, fingerprint, launcher::Program, paths::real_path};
use gpuwheel_plan::View;

use crate::Provisioner;

/// The files that do MSVC's compiling. They are all in one folder.
const MSVC_FILES: [&str; 4] = ["cl.exe", "c1.dll", "c1xx.dll", "c2.dll"];
/// The programs that nvcc runs, by their paths in a view.
const NVCC_PHASES: [&str; 4] = ["bin/cudafe++", "bin/fatbinary", "bin/ptxas", "nvvm/bin/cicc"];

impl Provisioner<'_> {
    /// Returns a digest of the view's C and C++ compilers, and whether both of them are gcc.
    ///
    /// `build_env` must be the build's own environment, because a wrapper script may read it.
    pub fn host_compiler_digest(&self, view: &View, mut build_env: Env) -> Result<(String, bool)> {
        if cfg!(windows) {
            let cl = &view.launcher.cxx.path;
            let files: Vec<_> =
                MSVC_FILES.iter().map(|name| cl.with_file_name(name)).filter(|path| path.exists()).collect();
            return Ok((self.digest_files(&files)?, false));
        }

        // A wrapper script that searches PATH must find the real compiler, and not a launcher.
        build_env.remove_search_path_entries(|dir| dir == view.bin());

        let mut files = Vec::new();
        let mut commands = String::new();
        for (compiler, language) in [(&view.launcher.cc, "c"), (&view.launcher.cxx, "c++")] {
            let command = internal_compile_command(compiler, language, &build_env)?;
            let real_compiler = command.first().context("the compiler does not show its commands")?;
            files.push(compiler.path.clone());
            files.push(real_compiler.into());
            commands += &command.join("\0").replace(self.cache.root.as_str(), "");
        }
        let assembler_name = query_compiler(&view.launcher.cxx, &["-print-prog-name=as"], &build_env)?;
        if let Some(assembler) = build_env.which(assembler_name.trim()) {
            files.push(assembler);
        }

        // gcc's driver runs `cc1` for C and `cc1plus` for C++.
        let is_cc1 = |path: &&Utf8PathBuf| path.file_name().is_some_and(|name| name.starts_with("cc1"));
        let are_both_gcc = files.iter().filter(is_cc1).count() == 2;
        let digest = digest::of_bytes(commands.as_bytes()) + &self.digest_files(&files)?;
        Ok((digest, are_both_gcc))
    }

    /// Returns a digest of the view's compiler for device code, such as nvcc and the programs it runs.
    ///
    /// The toolkit's headers are left out, because the object cache compares them one by one.
    pub fn device_compiler_digest(&self, view: &View) -> Result<String> {
        let Some(cuda) = &view.launcher.cuda else { return self.digest_files(&view.device_compiler_files) };

        let mut files = vec![cuda.nvcc.clone()];
        files.extend(NVCC_PHASES.map(|phase| Os::CURRENT.program(&view.dir, phase)));
        files.extend(list_dir(view.dir.join("nvvm/libdevice")));
        self.digest_files(&files)
    }

    /// Returns one digest of the contents of `files`.
    ///
    /// The result is cached, so the files are read again only after one of them has been replaced.
    fn digest_files(&self, files: &[Utf8PathBuf]) -> Result<String> {
        let mut real_files = Vec::new();
        for path in files {
            real_files.push(real_path(path).with_context(|| format!("cannot find {path}"))?);
        }

        let entry_name = format!("contents-{}", fingerprint(&(&real_files, file_stamp(&real_files))));
        self.get_or_create_entry(&self.cache.entry_dir(CacheBucket::Programs, &entry_name), || {
            let mut file_digests = String::new();
            for path in &real_files {
                file_digests += &digest::of_file(path).with_context(|| format!("cannot read {path}"))?;
            }
            Ok(digest::of_bytes(file_digests.as_bytes()))
        })
    }
}

/// Returns the command that the compiler's driver would run to compile a file in `language`.
///
/// That command reveals the real compiler behind a wrapper script, and the flags that the script adds.
fn internal_compile_command(compiler: &Program, language: &str, env: &Env) -> Result<Vec<String>> {
    let dry_run_args = ["-###", "-S", "-x", language, "/dev/null", "-o", "/dev/null"];
    let output = query_compiler(compiler, &dry_run_args, env)?;

    // Commands are the lines that begin with a space.
    let last_command = output.lines().rfind(|line| line.starts_with(' ')).unwrap_or_default();
    let mut words = shlex::split(last_command).unwrap_or_default();
    // clang names the working folder here, which must not change the digest.
    words.retain(|word| !word.contains("-compilation-dir="));
    Ok(words)
}

/// Runs `compiler` with its own flags and then `args`, and returns its output.
fn query_compiler(compiler: &Program, args: &[&str], env: &Env) -> Result<String> {
    let mut all_args: Vec<_> = compiler.args.iter().map(String::as_str).collect();
    all_args.extend(args);
    Ok(run_probe(&compiler.path, &all_args, env).map_err(|reason| anyhow!("{}: {reason}", compiler.path))?)
}
