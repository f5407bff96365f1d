//! A fake `vswhere.exe`. It lists the Visual Studio installations that are described by the JSON files
//! in the `instances` folder beside it.

use std::{
    env,
    iter::Peekable,
    ops::{Bound, RangeBounds},
    slice,
};

use anyhow::Result;
use serde_json::Value;

use crate::diagnostics::{ToolFailure, print_lines};

/// The Windows error code with which `vswhere` exits after a bad argument.
const ERROR_INVALID_PARAMETER: i32 = 87;

pub(crate) fn run(args: &[String]) -> Result<()> {
    let query = Query::parse(args)?;
    let mut instances = read_instances()?;
    instances.retain(|instance| query.matches(instance));

    // Unless it is asked to sort, the real tool promises no order. Listing the oldest first exposes a
    // caller that expects the newest first.
    instances.sort_by_key(installation_version);
    if query.has_switch("latest") || query.has_switch("sort") {
        instances.reverse();
    }
    if query.has_switch("latest") {
        instances.truncate(1);
    }

    // The packages are recorded only for `-requires`. The real tool does not print them by default.
    for properties in instances.iter_mut().filter_map(Value::as_object_mut) {
        properties.remove("packages");
    }
    print_lines(&query.format_output(instances));
    Ok(())
}

fn read_instances() -> Result<Vec<Value>> {
    let mut instances = Vec::new();
    for entry in fs_err::read_dir(env::current_exe()?.with_file_name("instances"))? {
        let json = fs_err::read(entry?.path())?;
        instances.push(serde_json::from_slice(&json)?);
    }
    Ok(instances)
}

/// The parsed command line. Each field but the first holds the option of the same name.
#[derive(Default)]
struct Query {
    /// The options that take no value, in lowercase.
    switches: Vec<String>,
    products: Vec<String>,
    requires: Vec<String>,
    version: Option<VersionRange>,
    property: Option<String>,
    format: Option<String>,
}

type RemainingArgs<'a> = Peekable<slice::Iter<'a, String>>;

impl Query {
    fn parse(args: &[String]) -> Result<Self> {
        let mut query = Self::default();
        let mut args = args.iter().peekable();
        while let Some(arg) = args.next() {
            let name = arg.strip_prefix(['-', '/']).unwrap_or_default().to_lowercase();
            match name.as_str() {
                "all" | "latest" | "nocolor" | "nologo" | "prerelease" | "requiresany" | "sort" | "utf8" => {
                    query.switches.push(name);
                }
                "products" => query.products = take_values(&mut args, &name)?,
                "requires" => query.requires = take_values(&mut args, &name)?,
                "version" => query.version = Some(VersionRange::parse(&take_value(&mut args, &name)?)?),
                "property" => query.property = Some(take_value(&mut args, &name)?),
                "format" => query.format = Some(take_value(&mut args, &name)?),
                _ => {
                    let unknown = arg.trim_start_matches(['-', '/']);
                    return Err(invalid_parameter_error(&format!("Unknown parameter: {unknown}")));
                }
            }
        }

        match query.format.as_deref() {
            None | Some("json" | "text" | "value") => Ok(query),
            Some(format) => Err(invalid_parameter_error(&format!("Unsupported format: {format}"))),
        }
    }

    fn has_switch(&self, name: &str) -> bool {
        self.switches.iter().any(|switch| switch == name)
    }

    fn matches(&self, instance: &Value) -> bool {
        self.accepts_product(instance)
            && self.accepts_packages(instance)
            && (self.has_switch("prerelease") || instance["isPrerelease"] == false)
            && self.version.as_ref().is_none_or(|range| range.contains(installation_version(instance)))
    }

    /// Without `-products`, the real tool lists every edition except the Build Tools.
    fn accepts_product(&self, instance: &Value) -> bool {
        let product_id = instance["productId"].as_str().unwrap_or_default();
        if self.products.is_empty() {
            return !product_id.ends_with("BuildTools");
        }
        self.products.iter().any(|wanted| wanted == "*" || wanted.eq_ignore_ascii_case(product_id))
    }

    /// An instance needs every package in `-requires`, or with `-requiresAny` at least one of them.
    fn accepts_packages(&self, instance: &Value) -> bool {
        let installed = instance["packages"].as_array().map(Vec::as_slice).unwrap_or_default();
        let is_installed = |id: &String| installed.iter().any(|package| package == id);
        self.requires.iter().all(is_installed)
            || (self.has_switch("requiresany") && self.requires.iter().any(is_installed))
    }

    fn format_output(&self, instances: Vec<Value>) -> String {
        if self.format.as_deref() == Some("json") {
            return format!("{:#}", Value::Array(instances));
        }

        if let Some(property) = &self.property {
            // A nested property is named like `catalog_productLineVersion`, or with a dot.
            let json_pointer = format!("/{}", property.replace(['.', '_'], "/"));
            let values = instances.iter().filter_map(|instance| instance.pointer(&json_pointer));
            return values.map(|value| unquoted(value) + "\n").collect();
        }

        let properties = instances.iter().filter_map(Value::as_object).flatten();
        properties.map(|(name, value)| format!("{name}: {}\n", unquoted(value))).collect()
    }
}

/// Takes the next argument as the value of an option.
fn take_value(args: &mut RemainingArgs, option_name: &str) -> Result<String> {
    match args.next_if(|arg| !is_option(arg)) {
        Some(value) => Ok(value.clone()),
        None => Err(invalid_parameter_error(&format!("Argument required for: {option_name}"))),
    }
}

/// Takes all arguments up to the next option. There must be at least one.
fn take_values(args: &mut RemainingArgs, option_name: &str) -> Result<Vec<String>> {
    let mut values = vec![take_value(args, option_name)?];
    while let Some(value) = args.next_if(|arg| !is_option(arg)) {
        values.push(value.clone());
    }
    Ok(values)
}

fn is_option(arg: &str) -> bool {
    arg.starts_with(['-', '/'])
}

/// Formats a JSON value, without quotes if it is a string.
fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn invalid_parameter_error(reason: &str) -> anyhow::Error {
    ToolFailure { message: format!("Error 0x57: {reason}"), exit_code: ERROR_INVALID_PARAMETER }.into()
}

/// A version such as `17.14.36414.22`. Numbers that were left out are zero.
type Version = [u32; 4];

fn parse_version(text: &str) -> Option<Version> {
    let mut version = [0; 4];
    for (index, number) in text.trim().split('.').enumerate() {
        *version.get_mut(index)? = number.parse().ok()?;
    }
    Some(version)
}

fn installation_version(instance: &Value) -> Version {
    instance["installationVersion"].as_str().and_then(parse_version).unwrap_or_default()
}

/// The value of `-version`: either a lowest version, or an interval such as `[17,18)`.
struct VersionRange {
    lower: Bound<Version>,
    upper: Bound<Version>,
}

impl VersionRange {
    fn parse(text: &str) -> Result<Self> {
        let (lower_text, upper_text) = text.split_once(',').unwrap_or((text, ""));
        let invalid_range =
            || invalid_parameter_error(&format!("The version \"{text}\" is not a valid version range"));
        let lower = parse_bound(lower_text, lower_text.starts_with('(')).ok_or_else(invalid_range)?;
        let upper = parse_bound(upper_text, upper_text.ends_with(')')).ok_or_else(invalid_range)?;
        Ok(Self { lower, upper })
    }

    fn contains(&self, version: Version) -> bool {
        (self.lower, self.upper).contains(&version)
    }
}

/// Parses one side of an interval, such as `[17` or `18)`.
fn parse_bound(text: &str, is_exclusive: bool) -> Option<Bound<Version>> {
    let version_text = text.trim_matches(['[', '(', ']', ')', ' ']);
    if version_text.is_empty() {
        return Some(Bound::Unbounded);
    }

    let version = parse_version(version_text)?;
    Some(if is_exclusive { Bound::Excluded(version) } else { Bound::Included(version) })
}
