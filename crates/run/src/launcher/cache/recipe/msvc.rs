//! cl's options as parts of a key.

use camino::Utf8Path;

use super::{Draft, Reason, has_unlisted_files};
use crate::launcher::command_line::{Argument, CommandLine};

/// They only say where outputs go, or how many processes share the work.
const NO_EFFECT: [&str; 4] = ["Fo", "Fd", "FS", "MP"];
/// Options that begin like this read or write files that no dependency list shows.
const UNSURE: &str = "Yc Yu Fp Zi ZI Fa FA FR Fr Fi Fm Fx Ft doc analyze clr ZW AI FU B1 B2 Bx ifc reference headerUnit interface \
    internalPartition exportHeader experimental:module experimental:log sourceDependencies scanDependencies \
    external:env Tc Tp link";

impl Draft<'_> {
    pub(super) fn add_msvc_line(&mut self, line: &CommandLine) -> Result<(), Reason> {
        self.words.push("(".to_owned());
        line.0.iter().try_for_each(|argument| self.add_msvc_argument(argument))?;
        self.words.push(")".to_owned());
        Ok(())
    }

    fn add_msvc_argument(&mut self, argument: &Argument) -> Result<(), Reason> {
        // Any other word is a second input, or a response file that could not be opened.
        let Some(option) = argument.msvc_option() else { return has_unlisted_files(argument) };
        if let Some((name, folder)) =
            ["I", "external:I"].iter().find_map(|name| Some((name, argument.msvc_value(name)?)))
        {
            self.words.push((*name).to_owned());
            self.add_folder(folder);
            return Ok(());
        }
        if let Some(header) = argument.msvc_value("FI") {
            self.add_header("FI", Utf8Path::new(header));
            return Ok(());
        }
        if !NO_EFFECT.iter().any(|start| option.starts_with(start)) {
            if UNSURE.split(' ').any(|start| option.starts_with(start)) {
                return has_unlisted_files(argument);
            }
            self.words
                .extend([option].into_iter().chain(argument.0.get(1).map(String::as_str)).map(str::to_owned));
        }
        Ok(())
    }
}
