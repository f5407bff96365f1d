//! Installs a toolkit, library, compiler, torch or tool, and records what it turned out to be.

use anyhow::Result;
use camino::Utf8Path;
use gpuwheel_host::{
    FoundBy, Shelf, Stocked, compiler,
    cuda::{Layer, Toolkit},
    torch::Torch,
    xpu,
};
use gpuwheel_model::{Cause, Failure, launcher::Program};
use gpuwheel_plan::{Need, Pin, Product, TorchIndex};

use crate::{Provisioner, WorkDir, network::NO_INDEX, pins::scratch, reword};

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
        match &need.pin {
            Pin::Exactly(part) => {
                self.run_conda(goal, "install-exactly", &need.dir, &[serde_json::to_string(&part.packages)?])
            }
            _ => self.run_conda(goal, "install", &need.dir, &need.conda),
        }
    }

    pub(crate) fn run_conda(
        &self,
        goal: &str,
        action: &str,
        path: &Utf8Path,
        specs: &[String],
    ) -> Result<()> {
        let fresh = self.found.downloads_afresh.get().then(|| WorkDir::new(self.cache)).transpose()?;
        let downloads = fresh
            .as_ref()
            .map_or_else(|| self.cache.entry(Shelf::Downloads, "conda"), |it| it.path().join("conda"));
        let args: Vec<_> = [action, path.as_str(), downloads.as_str()]
            .into_iter()
            .chain(specs.iter().map(String::as_str))
            .collect();
        let channel = [("GPUWHEEL_CONDA_CHANNEL", self.conda_channel.unwrap_or_default())];
        self.run_script(goal, include_str!("../python/conda_install.py"), &CONDA_INSTALLER, &args, &channel).map_err(|error| {
            let remedy = "Check your proxy and certificate settings, or name a conda-forge mirror with --conda-channel.";
            reword(error, |failure| Failure { remedy: remedy.to_owned(), ..failure })
        })
    }

    fn install_from_pypi(&self, goal: &str, need: &Need) -> Result<()> {
        let (extra, platform) = (&self.index_variables(need), &platform_options(need));
        self.check_named_index(need)?;
        let installed = match &need.pin {
            Pin::Exactly(part) => self.install_exactly(
                goal,
                &self.python()?.executable,
                &[&["--target", need.dir.as_str()], &platform[..]].concat(),
                part,
                extra,
            ),
            _ => self.install_into(goal, &need.dir, platform, &need.pypi, extra),
        };
        if extra.is_empty() || self.offline {
            return installed;
        }
        installed.map_err(about_torchs_index)
    }

    /// Leads uv to the index that `need` comes from.
    pub(crate) fn index_variables<'n>(&self, need: &'n Need) -> Vec<(&'n str, &'n str)> {
        match &need.product {
            Product::Torch { index: TorchIndex::Backend(backend) } => vec![("UV_TORCH_BACKEND", backend)],
            Product::Torch { index: TorchIndex::Url(url) } => self.first_index(url),
            _ => Vec::new(),
        }
    }

    /// Has uv take a package from `url` alone, if it is there.
    pub(crate) fn first_index<'u>(&self, url: &'u str) -> Vec<(&'u str, &'u str)> {
        match self.reads_no_index() {
            true => vec![("UV_FIND_LINKS", url)],
            false => vec![("UV_INDEX", url), ("UV_INDEX_STRATEGY", "first-index"), ("UV_FIND_LINKS", "")],
        }
    }

    /// Whether pip's `no-index` is set, so that packages come only from folders or pages of links.
    pub(crate) fn reads_no_index(&self) -> bool {
        self.network().variables.get(NO_INDEX).is_some()
    }

    /// Fails unless the index of `--torch-index` has the torch, since uv would go on to the next index.
    pub(crate) fn check_named_index(&self, need: &Need) -> Result<()> {
        let Product::Torch { index: TorchIndex::Url(url) } = &need.product else { return Ok(()) };
        if self.reads_no_index() {
            return Ok(());
        }
        // Only a project's file can tie one package to one index.
        let (_dir, [project]) = scratch(["pyproject.toml"])?;
        let (requirements, address) = (need.pypi.clone(), url.as_str());
        let content = toml::toml! {
            [project]
            name = "gpuwheel-torch"
            version = "0"
            dependencies = requirements
            [tool.uv]
            sources = { torch = { index = "named" } }
            index = [{ name = "named", url = address, explicit = true }]
        };
        fs_err::write(&project, content.to_string())?;
        let python = self.python()?.executable.as_str();
        let args = ["pip", "compile", "--quiet", "--no-deps", "--python", python, project.as_str()];
        self.run_uv(&format!("find {}", need.title), &args, &[("UV_FIND_LINKS", "")])
            .map_err(about_torchs_index)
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
            Product::CudaLibrary { major } if need.conda.is_empty() => {
                Stocked::CudaLibrary(Layer::of_packages(&need.dir, *major))
            }
            Product::CudaLibrary { .. } => {
                Stocked::CudaLibrary(vec![Layer::at(&need.dir.join("targets/sbsa-linux"))])
            }
            Product::Oneapi { root } => {
                let toolkit = xpu::probe(root, &FoundBy::Provisioned, self.variables);
                Stocked::Sdk(toolkit.map_err(|reason| unusable(&reason))?.into())
            }
            Product::Torch { .. } => Stocked::Torch(
                Torch::read(&need.dir.join("torch")).ok_or_else(|| unusable("it has no version.py"))?,
            ),
            Product::Compiler { cxx, manylinux } => {
                self.fit_compiler(cxx, *manylinux).map_err(|error| unusable(&format!("{error:#}")))?;
                let compiler = compiler::probe(
                    Program { path: cxx.clone(), args: Vec::new() },
                    &FoundBy::Provisioned,
                    self.variables,
                );
                Stocked::Compiler(compiler.ok_or_else(|| unusable("it cannot preprocess"))?)
            }
        })
    }
}

fn about_torchs_index(error: anyhow::Error) -> anyhow::Error {
    let remedy = "Check that this index has such a torch and can be reached; --torch-index names a mirror, and --torch another version.";
    reword(error, |failure| Failure { remedy: remedy.to_owned(), ..failure })
}

pub(crate) fn platform_options(need: &Need) -> Vec<&str> {
    need.platform.iter().flat_map(|platform| ["--python-platform", platform]).collect()
}
