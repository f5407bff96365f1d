//! Recovers when a file does not compile for a GPU target that the launcher added.
//!
//! The launcher adds a target for each requested GPU that a file's own list lacks. If the compile then
//! fails, this module finds the added targets that are to blame, and compiles without them.

use std::io;

use gpuwheel_model::cuda::Sm;

use super::EXIT_SUCCESS;
use crate::protocol::ResultVisibility;

/// Compiles a file for as many of `added_gpus` as possible, and returns the exit code.
///
/// `compile` runs one compile without the targets of the GPUs that it is given, and returns its exit
/// code. Only the result of the last call reaches the build system.
pub(super) fn compile_with_fallback(
    added_gpus: &[Sm],
    mut compile: impl FnMut(&[Sm], ResultVisibility) -> io::Result<i32>,
) -> io::Result<i32> {
    if compile(&[], ResultVisibility::OnSuccess)? == EXIT_SUCCESS {
        return Ok(EXIT_SUCCESS);
    }

    // Try each added target alone. That is pointless if there is only one, or if the file fails even
    // with none of them.
    let mut failing_gpus = added_gpus.to_vec();
    if added_gpus.len() > 1 && compile(added_gpus, ResultVisibility::Never)? == EXIT_SUCCESS {
        for &candidate in added_gpus {
            let all_others: Vec<_> = added_gpus.iter().copied().filter(|gpu| *gpu != candidate).collect();
            if compile(&all_others, ResultVisibility::Never)? == EXIT_SUCCESS {
                failing_gpus.retain(|gpu| *gpu != candidate);
            }
        }
    }

    compile(&failing_gpus, ResultVisibility::Always)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launcher::EXIT_FAILURE;

    /// The way in which a fake source file fails to compile.
    #[derive(Clone, Copy, PartialEq)]
    enum Fails<'a> {
        OnlyForGpus(&'a [u16]),
        Always,
    }

    struct Simulation {
        /// The GPUs that the last compile left out.
        omitted_gpus: Vec<u16>,
        compile_count: usize,
    }

    fn simulate(added_gpus: &[u16], fails: Fails) -> Simulation {
        let added_gpus: Vec<_> = added_gpus.iter().copied().map(Sm::plain).collect();
        let mut simulation = Simulation { omitted_gpus: Vec::new(), compile_count: 0 };
        let exit_code = compile_with_fallback(&added_gpus, |omitted_gpus, _| {
            simulation.omitted_gpus = omitted_gpus.iter().map(|gpu| gpu.number).collect();
            simulation.compile_count += 1;
            let succeeds = match fails {
                Fails::OnlyForGpus(gpus) => gpus.iter().all(|gpu| simulation.omitted_gpus.contains(gpu)),
                Fails::Always => false,
            };
            Ok(if succeeds { EXIT_SUCCESS } else { EXIT_FAILURE })
        });

        assert_eq!(exit_code.unwrap() == EXIT_SUCCESS, fails != Fails::Always);
        simulation
    }

    #[test]
    fn only_the_targets_that_fail_are_omitted() {
        let none_fails = simulate(&[90, 120], Fails::OnlyForGpus(&[]));
        assert!(none_fails.omitted_gpus.is_empty());
        assert_eq!(none_fails.compile_count, 1);

        let the_only_one_fails = simulate(&[90], Fails::OnlyForGpus(&[90]));
        assert_eq!(the_only_one_fails.omitted_gpus, [90]);
        assert_eq!(the_only_one_fails.compile_count, 2);

        assert_eq!(simulate(&[90, 100, 120], Fails::OnlyForGpus(&[100])).omitted_gpus, [100]);
    }

    #[test]
    fn an_error_in_the_file_is_found_without_trying_each_target() {
        let simulation = simulate(&[86, 90, 100, 120], Fails::Always);
        assert_eq!(simulation.omitted_gpus, [86, 90, 100, 120]);
        assert_eq!(simulation.compile_count, 3);
    }
}
