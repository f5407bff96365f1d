//! Readies the object cache. Without sccache there is ccache, and without that, a warning.

use anyhow::Result;
use gpuwheel_plan::{ObjectCache, Plan, config::Launcher};
use gpuwheel_run::{interrupt, sccache};

use super::Session;

impl Session<'_> {
    pub(crate) fn provision_for_compiling(&mut self) -> Result<Plan> {
        loop {
            let plan = self.provision()?;
            let Some(cache) = &plan.object_cache else { return Ok(plan) };
            let step = match &cache.need {
                Some(need) => self.fetch(need),
                None if cache.launcher == Launcher::Sccache && self.sccache.is_none() => {
                    self.start_sccache(&plan, cache)
                }
                None => return Ok(plan),
            };
            let Err(error) = step else { continue };
            interrupt::check()?;
            if cache.launcher == Launcher::Sccache {
                self.console.warn(&format!("using ccache instead of sccache: {error:#}"));
                self.config.launcher = Launcher::Ccache;
            } else {
                self.console.warn(&format!("objects are not cached: {error:#}"));
                self.goes_uncached = true;
            }
        }
    }

    fn start_sccache(&mut self, plan: &Plan, cache: &ObjectCache) -> Result<()> {
        let start = || {
            let (program, dir, max_bytes) = (&cache.program, &cache.dir, cache.max_bytes);
            let env = self.variables(plan).for_child();
            let server =
                sccache::Server::start(sccache::Settings { program, dir, max_bytes, env }, &self.log)?;
            server.try_out(&plan.view.launcher, &plan.view.bin(), &plan.archs, &self.log).map(|()| server)
        };
        self.sccache = Some(self.console.step("Try sccache on a small file", start)?);
        Ok(())
    }
}
