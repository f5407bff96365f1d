//! One look at the build's memory: for the policy, for the user, and for what the policy cannot mend.

use std::collections::{BTreeMap, HashSet};

use gpuwheel_schedule::{Kind, Reading};

use super::{Dispatcher, Stage};
use crate::governor::{Halt, Sample, census::Count};

/// A compiler that lives no longer than this was only asked a question.
const MOMENT: f64 = 0.2;
/// The backend, its build tool, and a helper or two.
const DRIVERS: usize = 4;

impl Dispatcher {
    pub(super) fn look(&mut self) {
        let now = self.now();
        let groups = self.launchers.values().filter_map(|launcher| match launcher.stage {
            Stage::Running { group, .. } => group,
            _ => None,
        });
        let count = self.census.take(now, &groups.collect::<HashSet<_>>());
        let (mut compiles, mut running) = (BTreeMap::new(), Vec::new());
        for (id, launcher) in &mut self.launchers {
            let Stage::Running { record, group, .. } = &mut launcher.stage else { continue };
            let seen = group.and_then(|group| count.compiles.get(&group)).copied().unwrap_or_default();
            record.peak_bytes = record.peak_bytes.max(seen.bytes);
            compiles.insert(*id, seen);
            running.extend((record.kind <= Kind::Host).then(|| launcher.name.clone()));
        }
        let used_bytes = count.other_bytes + compiles.values().map(|it| it.bytes).sum::<u64>();
        let neighbours = self.noticeboard.exchange(now, !compiles.is_empty(), self.policy.promised_bytes());
        let available_bytes = (self.setup.available_bytes)();
        let can_stop_some = !compiles.is_empty() && self.setup.limits.static_threads.is_none();
        self.other_bytes = count.other_bytes;
        self.policy
            .observe(now, &Reading { compiles, other_bytes: count.other_bytes, available_bytes, neighbours });

        let limits = &self.setup.limits;
        let free_budget = || (used_bytes + available_bytes).saturating_sub(limits.reserve_bytes);
        let budget_bytes = limits.hard_bytes.unwrap_or_else(free_budget);
        self.timeline.add(Sample { at: now, used_bytes, budget_bytes });
        let is_over = limits.hard_bytes.is_some_and(|hard| used_bytes > hard) && !can_stop_some;
        let bypass = self.bypass_in(&count, budget_bytes).map(|program| Halt::Bypassed { program });
        let mut status = self.status.lock();
        status.running = running;
        (status.offered, status.seconds_left) =
            (self.count(|stage| !matches!(stage, Stage::Done)), self.policy.seconds_left(now));
        status.memory_bytes = used_bytes;
        status.peak_memory_bytes = status.peak_memory_bytes.max(used_bytes);
        status.saw_outsiders |= !count.strays.is_empty()
            || count.large.iter().any(|(name, _)| Some(name) == self.setup.history.bypassed_by.as_ref());
        status.halt =
            status.halt.take().or(bypass).or(is_over.then_some(Halt::OverBudget { bytes: used_bytes }));
    }

    /// The name of a program that the build system's wide job count has made dangerous.
    fn bypass_in(&self, count: &Count, budget_bytes: u64) -> Option<String> {
        let safe_jobs = self.setup.safe_jobs;
        if self.setup.limits.offered <= safe_jobs {
            return None;
        }
        let compiler = count.strays.iter().find(|(_, age)| *age > MOMENT || count.strays.len() > safe_jobs);
        // Code generators and other languages' compilers take their number from the build system too.
        let is_crowd = count.large.len() > safe_jobs + DRIVERS
            && count.large.iter().map(|(_, bytes)| bytes).sum::<u64>() > budget_bytes / 2;
        let commonest = || {
            count.large.iter().max_by_key(|(name, _)| count.large.iter().filter(|it| it.0 == *name).count())
        };
        compiler.map(|it| it.0.clone()).or_else(|| is_crowd.then(commonest).flatten().map(|it| it.0.clone()))
    }
}
