//! Runs probes at the same time, each on its own thread.

use std::thread::{self, ScopedJoinHandle};

/// Calls `function` on every item and returns the results in the items' order.
///
/// Every item gets its own thread, because a probe spends most of its time waiting for another process.
pub(crate) fn parallel_map<T: Sync, R: Send>(items: &[T], function: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| function(item))).collect();
        threads.into_iter().map(join).collect()
    })
}

/// Waits for a thread's result. If the thread panicked, the panic continues in the caller.
pub(crate) fn join<R>(thread: ScopedJoinHandle<R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
