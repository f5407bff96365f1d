//! Installs a toolkit, library, compiler, torch or tool, and records what it turned out to be.

use anyhow::{Context, Result};
use camino::Utf8Path;
use gpuwheel_host::{
    FoundBy, Shelf, Stocked, ask, compiler,
    cuda::{Layer, Toolkit},
    torch::Torch,
};
use gpuwheel_model::{Cause, Failure, launcher::Program};
use gpuwheel_plan::{Need, Product, TorchIndex};

use crate::{Provisioner, reword};

const CONDA_INSTALLER: [&str; 2] = ["py-rattler>=0.15,<0.31", "pyyaml"];

impl Provisioner<'_> {
    pub fn supply(&self, need: &Need) -> Result<Stocked> {
        self.once(&need.dir, || {
            let goal = format!("fetch {}", need.title);
            if !need.conda.is_empty() {
                self.install_from_conda(&goal, need)?;
            }
            if !need.pypi.is_empty() {
                self.install_from_pypi(&goal, need)?;
            }
            self.examine(need)
        })
    }

    fn install_from_conda(&self, goal: &str, need: &Need) -> Result<()> {
        let downloads = self.cache.entry(Shelf::Downloads, "conda");
        let args: Vec<_> = [need.dir.as_str(), downloads.as_str()]
            .into_iter()
            .chain(need.conda.iter().map(String::as_str))
            .collect();
        let channel = [("GPUWHEEL_CONDA_CHANNEL", self.conda_channel.unwrap_or_default())];
        self.run_script(goal, include_str!("../python/conda_install.py"), &CONDA_INSTALLER, &args, &channel).map_err(|error| {
            let remedy = "Check your proxy and certificate settings, or name a conda-forge mirror with --conda-channel.";
            reword(error, |failure| Failure { remedy: remedy.to_owned(), ..failure })
        })
    }

    fn install_from_pypi(&self, goal: &str, need: &Need) -> Result<()> {
        let extra: &[(&str, &str)] = match &need.product {
            Product::Torch { index: TorchIndex::Backend(backend) } => &[("UV_TORCH_BACKEND", backend)],
            Product::Torch { index: TorchIndex::Url(url) } => {
                &[("UV_INDEX", url), ("UV_INDEX_STRATEGY", "first-index")]
            }
            _ => &[],
        };
        let installed = self.install_into(goal, &need.dir, &[], &need.pypi, extra);
        if extra.is_empty() || self.offline {
            return installed;
        }
        let remedy = "Check that this index has such a torch and can be reached; --torch-index names a mirror, and --torch another version.";
        installed.map_err(|error| reword(error, |failure| Failure { remedy: remedy.to_owned(), ..failure }))
    }

    fn examine(&self, need: &Need) -> Result<Stocked> {
        let unusable = |reason: &str| {
            let message = format!("{} was fetched but does not work here: {reason}", need.title);
            Failure::new(
                Cause::MissingTool,
                message,
                "Check that the cache's volume allows programs to run, or use --cache-dir.",
            )
        };
        Ok(match &need.product {
            Product::Files => Stocked::Files,
            Product::CudaToolkit { root } => {
                let toolkit = Toolkit::probe(root, &FoundBy::Provisioned, self.variables)
                    .map_err(|reason| unusable(&reason))?;
                Stocked::CudaToolkit(Toolkit { root: root.clone(), ..toolkit })
            }
            Product::CudaLibrary { major } => Stocked::CudaLibrary(Layer::of_packages(&need.dir, *major)),
            Product::Torch { .. } => Stocked::Torch(
                Torch::read(&need.dir.join("torch")).ok_or_else(|| unusable("it has no version.py"))?,
            ),
            Product::Compiler { cxx } => {
                self.fit_to_this_machine(cxx).map_err(|error| unusable(&format!("{error:#}")))?;
                let compiler = compiler::probe(
                    Program { path: cxx.clone(), args: Vec::new() },
                    &FoundBy::Provisioned,
                    self.variables,
                );
                Stocked::Compiler(compiler.ok_or_else(|| unusable("it cannot preprocess"))?)
            }
        })
    }

    /// conda-forge's g++ writes its own prefix into every library as a search path, and sees
    /// none of the system's other headers, such as Debian's `pyconfig.h`. Its specs cure both.
    fn fit_to_this_machine(&self, cxx: &Utf8Path) -> Result<()> {
        let question = |flag| ask(cxx, &[flag], self.variables).map_err(anyhow::Error::msg);
        let library = question("-print-libgcc-file-name")?;
        let path =
            Utf8Path::new(library.trim()).parent().context("it has no folder of its own")?.join("specs");
        let specs = question("-dumpspecs")? + "*self_spec:\n+ -idirafter /usr/include\n\n";
        // The old file is a hard link into the download cache.
        let _ = std::fs::remove_file(&path);
        Ok(fs_err::write(path, specs)?)
    }
}
