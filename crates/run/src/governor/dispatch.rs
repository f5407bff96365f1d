//! The governor's loop: follows each launcher from its offer to its result.

mod watch;

use std::{
    collections::BTreeMap,
    fs::File,
    net::TcpStream,
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use gpuwheel_model::{size::human, text};
use gpuwheel_schedule::{Action, Id, Job, Kind, Outcome, Policy, Reading, Spent, Verdict};

use super::{
    Account, Ending, Event, Halt, Notice, Setup, SharedStatus, Timeline, Try, census::Census,
    gather::Gathering, names::name_of, neighbours::Noticeboard,
};
use crate::{
    interrupt, priority,
    protocol::{Compile, Order, Report, send},
    tree::{kill_group, remove_partial},
};

struct Launcher {
    stream: Arc<TcpStream>,
    compile: Compile,
    name: String,
    stage: Stage,
    was_retried: bool,
}

enum Stage {
    ToLookUp,
    LookingUp { since: f64 },
    Waiting,
    Running { record: Try, group: Option<u32>, must_stop: bool },
    Done,
}

pub(super) struct Dispatcher {
    setup: Setup,
    status: SharedStatus,
    began: Instant,
    policy: Policy,
    launchers: BTreeMap<Id, Launcher>,
    gathering: Gathering,
    census: Census,
    noticeboard: Noticeboard,
    timeline: Timeline,
    other_bytes: u64,
    /// The last compile that failed, while the build system may still await others.
    failed: Option<String>,
}

impl Dispatcher {
    pub(super) fn new(mut setup: Setup, status: SharedStatus) -> Self {
        let reading = Reading { available_bytes: (setup.available_bytes)(), ..Reading::default() };
        Self {
            policy: Policy::new(setup.limits.clone(), std::mem::take(&mut setup.history.files), &reading),
            setup,
            status,
            began: Instant::now(),
            launchers: BTreeMap::new(),
            gathering: Gathering::default(),
            census: Census::default(),
            noticeboard: Noticeboard::join(),
            timeline: Timeline::default(),
            other_bytes: 0,
            failed: None,
        }
    }

    pub(super) fn run(mut self, inbox: &Receiver<Event>) -> Account {
        let mut next_look = 0.0;
        loop {
            self.send_to_the_cache();
            let expects_more = self.count(|stage| matches!(stage, Stage::LookingUp { .. })) > 0;
            let held_for = self.gathering.seconds_left(self.now(), expects_more);
            if self.now() >= next_look {
                self.look();
                self.setup.journal.keep_alive();
                next_look = self.now() + self.policy.seconds_to_next_look();
            }
            if held_for.is_none() && !self.is_ending() {
                self.policy.decide(self.now()).into_iter().for_each(|action| self.act(action));
                next_look = next_look.min(self.now() + self.policy.seconds_to_next_look());
            }
            let wait = (next_look - self.now()).clamp(0.0, held_for.unwrap_or(1.0));
            for event in inbox.recv_timeout(Duration::from_secs_f64(wait)).into_iter().chain(inbox.try_iter())
            {
                if !self.handle(event) {
                    return self.close();
                }
            }
        }
    }

    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// Compilers that die from now on were ended by us.
    fn is_ending(&self) -> bool {
        self.status.lock().halt.is_some() || interrupt::check().is_err()
    }

    fn count(&self, is_at: impl Fn(&Stage) -> bool) -> usize {
        self.launchers.values().filter(|launcher| is_at(&launcher.stage)).count()
    }

    /// Returns whether to go on.
    fn handle(&mut self, event: Event) -> bool {
        match event {
            Event::Offered(id, stream, compile) => self.offered(id, stream, compile),
            Event::Said(id, report) => self.heard(id, report),
            Event::Left(id) => self.forget(id),
            Event::Watch(leader) => {
                self.census.add_tree(leader);
                priority::lower_session(leader);
            }
            Event::BuildSystemGaveUp => self.cancel_waiting(),
            Event::Quit => return false,
        }
        true
    }

    fn offered(&mut self, id: Id, stream: Arc<TcpStream>, compile: Compile) {
        self.setup.journal.note(compile.output.as_deref());
        let name = name_of(&compile, &self.setup.project_root);
        let is_source = compile.kind() <= Kind::Host;
        self.launchers
            .insert(id, Launcher { stream, compile, name, stage: Stage::ToLookUp, was_retried: false });
        let sources = self.launchers.values().filter(|it| it.compile.kind() <= Kind::Host);
        let offered = sources.filter(|it| !matches!(it.stage, Stage::Done)).count();
        let mut status = self.status.lock();
        status.most_offered = status.most_offered.max(offered);
        drop(status);
        if !is_source {
            self.enqueue(id);
        }
    }

    /// A look into the cache needs no memory slot, but hundreds at once would.
    fn send_to_the_cache(&mut self) {
        let (now, busy) = (self.now(), self.count(|stage| matches!(stage, Stage::LookingUp { .. })));
        let next = self.launchers.iter_mut().filter(|(_, it)| matches!(it.stage, Stage::ToLookUp));
        let Some(objects) = &self.setup.objects else {
            let ids: Vec<_> = next.map(|(id, _)| *id).collect();
            return ids.into_iter().for_each(|id| self.enqueue(id));
        };
        for (_, launcher) in next.take(self.setup.limits.cpus.saturating_sub(busy)) {
            launcher.stage = Stage::LookingUp { since: now };
            launcher.tell(&Order::LookUp { name: launcher.name.clone(), objects: objects.clone() });
        }
    }

    fn enqueue(&mut self, id: Id) {
        let is_idle = self.count(|stage| matches!(stage, Stage::Waiting | Stage::Running { .. })) == 0;
        let now = self.now();
        let Some(launcher) = self.launchers.get_mut(&id) else { return };
        let (passes, fixed) =
            launcher.compile.device.map_or((1, None), |it| (it.count.max(1), it.fixed_threads));
        let job = Job {
            name: launcher.name.clone(),
            kind: launcher.compile.kind(),
            passes,
            min_threads: fixed.unwrap_or(1).clamp(1, passes),
            max_threads: fixed.unwrap_or(self.setup.max_threads).clamp(1, passes),
        };
        launcher.stage = Stage::Waiting;
        self.gathering.offer(now, is_idle && self.policy.rewards_waiting(&job));
        self.policy.offer(id, job);
    }

    fn heard(&mut self, id: Id, report: Report) {
        let now = self.now();
        let Some(launcher) = self.launchers.get_mut(&id) else { return };
        match (report, &mut launcher.stage) {
            (Report::LookedUp { is_hit: false }, Stage::LookingUp { .. }) => self.enqueue(id),
            (Report::LookedUp { is_hit: true }, &mut Stage::LookingUp { since }) => {
                self.timeline.tries.push(Try {
                    end: now,
                    ending: Ending::Cached,
                    ..launcher.begin(since, 0, 0)
                });
                self.status.lock().cached += usize::from(launcher.compile.purpose.is_shown(true));
                launcher.finish(true, &self.status, &self.setup);
            }
            (Report::Started { group: started }, Stage::Running { group, must_stop, .. }) => {
                *group = Some(started);
                if *must_stop {
                    kill_group(started);
                }
            }
            (Report::Ended { outcome, spent }, Stage::Running { .. }) => self.ended(id, outcome, spent),
            (Report::NotCached(why), _) => {
                self.status.lock().notices.push(Notice::NotCached(format!("{} {why}", launcher.name)));
            }
            (Report::CacheFailed { is_remote, problem }, _) => self.give_up_cache(is_remote, &problem),
            _ => {}
        }
    }

    fn ended(&mut self, id: Id, outcome: Outcome, spent: Spent) {
        if outcome != Outcome::Succeeded && self.is_ending() {
            return self.forget(id);
        }
        let now = self.now();
        let verdict = self.policy.ended(id, now, outcome, spent);
        let Some(launcher) = self.launchers.get_mut(&id) else { return };
        let Stage::Running { record, must_stop, .. } = std::mem::replace(&mut launcher.stage, Stage::Waiting)
        else {
            return;
        };
        let peak_bytes = record.peak_bytes.max(spent.largest_bytes);
        let ending = match verdict {
            Verdict::Final if outcome == Outcome::Succeeded => Ending::Compiled,
            Verdict::Final => Ending::Failed,
            Verdict::Requeued => Ending::Requeued,
        };
        self.timeline.tries.push(Try { end: now, peak_bytes, ending, ..record });
        if verdict == Verdict::Final {
            if ending == Ending::Failed
                && launcher.compile.kind() != Kind::Probe
                && launcher.compile.purpose.is_shown(false)
            {
                self.failed = Some(launcher.name.clone());
            }
            return launcher.finish(ending == Ending::Compiled, &self.status, &self.setup);
        }
        let what = match outcome {
            _ if must_stop => "was stopped for want of room",
            Outcome::Exhausted => "ran out of memory",
            _ => "was killed",
        };
        let mut status = self.status.lock();
        status.retried += usize::from(!std::mem::replace(&mut launcher.was_retried, true));
        let size = if peak_bytes > 0 { format!(" at {}", human(peak_bytes)) } else { String::new() };
        status.notices.push(Notice::Retry(format!("{} {what}{size}", launcher.name)));
    }

    fn act(&mut self, action: Action) {
        let (Action::Start { id, .. } | Action::Stop(id) | Action::GiveUp { id, .. }) = action;
        let now = self.now();
        let Some(launcher) = self.launchers.get_mut(&id) else { return };
        match (action, &mut launcher.stage) {
            (Action::Start { threads, claim_bytes, .. }, _) => {
                let record = launcher.begin(now, threads, claim_bytes);
                launcher.stage = Stage::Running { record, group: None, must_stop: false };
                let sccache = self.setup.sccache.clone().filter(|_| launcher.compile.kind() <= Kind::Host);
                launcher.tell(&Order::Start { threads, sccache });
            }
            (Action::Stop(_), Stage::Running { group, must_stop, .. }) => {
                *must_stop = true;
                group.inspect(|group| kill_group(*group));
            }
            (Action::Stop(_), _) => {}
            (Action::GiveUp { peak_bytes, reason, .. }, _) => {
                let name = launcher.name.clone();
                self.status.lock().halt =
                    Some(Halt::CannotFit { name, peak_bytes, other_bytes: self.other_bytes, reason });
            }
        }
    }

    fn cancel_waiting(&mut self) {
        let Some(failed) = self.failed.take() else { return };
        let now = self.now();
        for (id, launcher) in &mut self.launchers {
            if !matches!(launcher.stage, Stage::Running { .. } | Stage::Done) {
                launcher.stage = Stage::Done;
                launcher.tell(&Order::Cancel { why: format!("{failed} failed") });
                self.policy.withdraw(*id, now);
            }
        }
    }

    fn give_up_cache(&mut self, is_remote: bool, problem: &str) {
        let warning = match &mut self.setup.objects {
            Some(objects) if is_remote => objects
                .remote
                .take()
                .map(|url| format!("the remote cache {} is not used: {problem}", text::storage_urls(&url))),
            objects => objects.take().map(|_| format!("objects are not cached: {problem}")),
        };
        self.status.lock().notices.extend(warning.map(Notice::Warning));
    }

    /// A launcher that was killed leaves its compiler behind.
    fn forget(&mut self, id: Id) {
        self.policy.withdraw(id, self.now());
        if let Some(Launcher { stage: Stage::Running { record, group, .. }, compile, .. }) =
            self.launchers.remove(&id)
        {
            group.inspect(|group| kill_group(*group));
            compile.output.as_deref().into_iter().for_each(remove_partial);
            self.timeline.tries.push(Try { end: self.now(), ..record });
        }
    }

    fn close(mut self) -> Account {
        while let Some((&id, launcher)) = self.launchers.first_key_value() {
            let _ = launcher.stream.shutdown(std::net::Shutdown::Both);
            self.forget(id);
        }
        self.timeline.seconds = self.now();
        let status = self.status.lock().clone();
        Account {
            status,
            measured: self.policy.measured().clone(),
            timeline: self.timeline,
            objects: self.setup.objects,
        }
    }
}

impl Launcher {
    /// One that cannot hear has gone, and that is reported separately.
    fn tell(&self, order: &Order) {
        let _ = send(&self.stream, order);
    }

    fn begin(&self, start: f64, threads: usize, predicted_bytes: u64) -> Try {
        let (name, kind) = (self.name.clone(), self.compile.kind());
        Try {
            name,
            kind,
            start,
            end: start,
            threads,
            predicted_bytes,
            peak_bytes: 0,
            ending: Ending::Unfinished,
        }
    }

    fn finish(&mut self, succeeded: bool, status: &SharedStatus, setup: &Setup) {
        let compile = &mut self.compile;
        if succeeded && compile.kind() != Kind::Probe && compile.purpose.is_shown(true) {
            let mut status = status.lock();
            status.finished += usize::from(compile.kind() <= Kind::Host);
            compile.changes.drain(..).for_each(|change| *status.changes.entry(change).or_default() += 1);
            if let Some(source) = &compile.source {
                if !compile.left_out.is_empty() {
                    status.failing_targets.insert(source.clone(), compile.left_out.clone());
                }
                if compile.is_for_this_cpu {
                    status.for_this_cpu.get_or_insert_with(|| source.clone());
                }
                if let Some(Ok(object)) = compile
                    .output
                    .as_ref()
                    .filter(|it| compile.device.is_some() && it.is_file())
                    .map(File::open)
                {
                    let _ = setup.device_objects.send((source.clone(), object));
                }
            }
        }
        self.stage = Stage::Done;
        self.tell(&Order::Finish);
    }
}
