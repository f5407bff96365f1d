//! Compiles a file with the targets that were added to its list, or with as many of them as it compiles for.

use std::{io, process::ExitCode};

use gpuwheel_model::cuda::Sm;

use crate::protocol::Purpose;

/// `compile` leaves out the given targets, and returns the exit code. Only its last run is the file's result.
pub(super) fn run(
    added: &[Sm],
    mut compile: impl FnMut(&[Sm], Purpose) -> io::Result<ExitCode>,
) -> io::Result<ExitCode> {
    let succeeded = |code: ExitCode| code == ExitCode::SUCCESS;
    if succeeded(compile(&[], Purpose::Hopeful)?) {
        return Ok(ExitCode::SUCCESS);
    }
    let mut failing = added.to_vec();
    // If the file fails with its own targets too, no added one is to blame.
    if added.len() > 1 && succeeded(compile(added, Purpose::Trial)?) {
        for target in added {
            let others: Vec<_> = added.iter().copied().filter(|it| it != target).collect();
            if succeeded(compile(&others, Purpose::Trial)?) {
                failing.retain(|it| it != target);
            }
        }
    }
    compile(&failing, Purpose::Final)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The targets left out in the end, and the number of compiles.
    fn outcome(added: &[u16], broken: &[u16], has_an_error: bool) -> (Vec<u16>, usize) {
        let added: Vec<_> = added.iter().copied().map(Sm::plain).collect();
        let (mut last, mut count) = (Vec::new(), 0);
        let code = run(&added, |left_out, _| {
            (last, count) = (left_out.iter().map(|it| it.number).collect(), count + 1);
            let compiles = !has_an_error && broken.iter().all(|it| last.contains(it));
            Ok(if compiles { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        });
        assert_eq!(code.unwrap() == ExitCode::SUCCESS, !has_an_error);
        (last, count)
    }

    #[test]
    fn only_the_targets_that_fail_are_left_out() {
        assert_eq!(outcome(&[90, 120], &[], false), (vec![], 1));
        assert_eq!(outcome(&[90], &[90], false), (vec![90], 2));
        assert_eq!(outcome(&[90, 100, 120], &[100], false).0, [100]);
    }

    #[test]
    fn an_error_in_the_file_is_found_without_trying_each_target() {
        assert_eq!(outcome(&[86, 90, 100, 120], &[], true), (vec![86, 90, 100, 120], 3));
    }
}
