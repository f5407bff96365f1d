//! Identifies compilers by what they are made of, so that cached objects can cross
//! paths and machines but never a change of compiler.

use std::io::BufRead;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gpuwheel_host::{Shelf, Variables, ask, children, stamp};
use gpuwheel_model::{fingerprint, launcher::Program, text};
use gpuwheel_plan::View;
use sha2::{Digest, Sha256};

use crate::Provisioner;

impl Provisioner<'_> {
    /// With whether both compilers are gcc. `variables` are the build's, which a wrapper script may read.
    pub fn host_digest(&self, view: &View, mut variables: Variables) -> Result<(String, bool)> {
        variables.drop_search_paths(|dir| dir == view.bin());
        let ask_compiler = |program: &Program, args: &[&str]| {
            let args: Vec<_> = program.args.iter().map(String::as_str).chain(args.iter().copied()).collect();
            ask(&program.path, &args, &variables)
                .map_err(|reason| anyhow::anyhow!("{}: {reason}", program.path))
        };
        let (mut files, mut commands) = (Vec::new(), Sha256::new());
        for (program, language) in [(&view.launcher.cc, "c"), (&view.launcher.cxx, "c++")] {
            // This shows the real compiler behind a wrapper script, and the flags that the script adds.
            let rehearsal =
                ask_compiler(program, &["-###", "-S", "-x", language, "/dev/null", "-o", "/dev/null"])?;
            let command = rehearsal.lines().rfind(|line| line.starts_with(' ')).unwrap_or_default();
            let mut words = shlex::split(command).unwrap_or_default();
            // Only clang names the working folder here.
            words.retain(|word| !word.contains("-compilation-dir="));
            files.extend([
                program.path.clone(),
                words.first().context("the compiler does not show its commands")?.into(),
            ]);
            commands.update(words.join("\0").replace(self.cache.root.as_str(), ""));
        }
        let assembler = ask_compiler(&view.launcher.cxx, &["-print-prog-name=as"])?;
        files.extend(variables.which(assembler.trim()));
        let is_gcc =
            files.iter().filter(|path| path.file_name().is_some_and(|name| name.starts_with("cc1"))).count()
                == 2;
        Ok((text::hex(&commands.finalize()) + &self.digest(&files)?, is_gcc))
    }

    /// Headers are compared one by one, and are not part of this.
    pub fn device_digest(&self, view: &View) -> Result<String> {
        let Some(cuda) = &view.launcher.cuda else { return Ok(String::new()) };
        let phases =
            ["bin/cudafe++", "bin/fatbinary", "bin/ptxas", "nvvm/bin/cicc"].map(|name| view.dir.join(name));
        self.digest(&[&[cuda.nvcc.clone()][..], &phases, &children(view.dir.join("nvvm/libdevice"))].concat())
    }

    /// The files are read only when one has been replaced.
    fn digest(&self, files: &[Utf8PathBuf]) -> Result<String> {
        let real =
            |path: &Utf8PathBuf| path.canonicalize_utf8().with_context(|| format!("cannot find {path}"));
        let files: Vec<_> = files.iter().map(real).collect::<Result<_>>()?;
        let name = format!("digest-{}", fingerprint(&(&files, stamp(&files))));
        self.once(&self.cache.entry(Shelf::Programs, &name), || {
            let mut digest = Sha256::new();
            files.iter().try_for_each(|path| feed(&mut digest, path))?;
            Ok(text::hex(&digest.finalize()))
        })
    }
}

fn feed(digest: &mut Sha256, path: &Utf8Path) -> Result<()> {
    let mut reader = std::io::BufReader::with_capacity(1 << 20, fs_err::File::open(path)?);
    while let piece @ [_, ..] = reader.fill_buf()? {
        digest.update(piece);
        let length = piece.len();
        reader.consume(length);
    }
    Ok(())
}
