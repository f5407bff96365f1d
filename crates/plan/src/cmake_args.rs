//! Reads and extends the `CMAKE_ARGS` variable, which build backends pass on to CMake.

use std::{borrow::Cow, collections::BTreeMap};

use gpuwheel_model::{Os, text};

/// An argument of the form `-DNAME=VALUE` or `-DNAME:TYPE=VALUE`.
struct Definition<'a> {
    name: &'a str,
    value: &'a str,
}

/// Returns the value that `cmake_args` gives to `name`. As in CMake, the last definition wins.
pub(crate) fn find_value(cmake_args: &str, name: &str) -> Option<String> {
    let args = shlex::split(cmake_args)?;
    let mut definitions = args.iter().filter_map(|arg| parse_definition(arg));
    let definition = definitions.rfind(|definition| definition.name == name)?;
    Some(definition.value.to_owned())
}

/// Returns the user's arguments, then the `defaults` that the user does not define, then all of `forced`.
///
/// The result is `None` if the user set nothing and there is nothing to add.
pub(crate) fn merge(
    os: Os,
    user_args: &str,
    defaults: &BTreeMap<String, String>,
    forced: &BTreeMap<String, String>,
) -> Option<String> {
    // Backends split the variable as a POSIX shell would, which drops the backslashes of Windows paths.
    let user_args = os.with_forward_slashes(user_args);
    let mut args = match shlex::split(&user_args) {
        Some(args) => args,
        None => user_args.split_whitespace().map(str::to_owned).collect(),
    };

    args.retain(|arg| match parse_definition(arg) {
        Some(Definition { name, .. }) => !forced.contains_key(name) && !bypasses_view(name),
        None => true,
    });
    for (name, value) in defaults.iter().chain(forced) {
        let is_defined =
            args.iter().filter_map(|arg| parse_definition(arg)).any(|definition| definition.name == name);
        if !is_defined {
            args.push(format!("-D{name}={value}"));
        }
    }

    if user_args.is_empty() && args.is_empty() {
        return None;
    }
    Some(text::join(args.iter().map(|arg| quote_if_needed(arg)), " "))
}

fn parse_definition(arg: &str) -> Option<Definition<'_>> {
    let (name_and_type, value) = arg.strip_prefix("-D")?.split_once('=')?;
    let name = name_and_type.split(':').next()?;
    Some(Definition { name, value })
}

/// Whether defining `name` would make CMake compile without the view's launchers.
fn bypasses_view(name: &str) -> bool {
    let is_launcher = name.starts_with("CMAKE_") && name.ends_with("_COMPILER_LAUNCHER");
    is_launcher || name == "CMAKE_CUDA_COMPILER" || name == "CMAKE_HIP_COMPILER"
}

/// Some backends split the variable at spaces and keep the quotes, so quote as little as possible.
fn quote_if_needed(arg: &str) -> Cow<'_, str> {
    if arg.contains([' ', '"', '\'', '\\'])
        && let Ok(quoted) = shlex::try_quote(arg)
    {
        return quoted;
    }
    Cow::Borrowed(arg)
}
