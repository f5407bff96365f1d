//! Checks the options of `image`. A Containerfile is made only from values that have passed these checks.

use gpuwheel_model::{AcceleratorRequest, Cause, Failure, Result, Vendor, Version};

use crate::{cli::packaging::ImageArgs, image_name::check_image_name};

const OLDEST_PYTHON: Version = Version::new(3, 9);
const OLDEST_FREE_THREADED_PYTHON: Version = Version::new(3, 13);

/// Describes the builder image that the user asked for.
pub(super) struct ImageSpec<'a> {
    /// ROCm always has a version here, and XPU never has one.
    pub(super) accelerator: AcceleratorRequest,
    pub(super) python: PythonSpec,
    pub(super) is_aarch64: bool,
    /// Whether the image is for building libtorch archives instead of wheels.
    pub(super) is_libtorch: bool,
    /// Whether the distribution is manylinux instead of AlmaLinux.
    pub(super) is_manylinux: bool,
    /// The image that `--base` names.
    pub(super) custom_base: Option<&'a str>,
    /// The path, inside the build context, of a gpuwheel executable to copy into the image.
    pub(super) gpuwheel_path: Option<&'a str>,
}

impl<'a> ImageSpec<'a> {
    pub(super) fn from_options(options: &'a ImageArgs) -> Result<Self> {
        let accelerator = parse_accelerator(options.accelerator.as_deref().unwrap_or("cpu"))?;
        let os = parse_choice("--os", options.os.as_deref(), &["linux", "linux-aarch64"])?;
        let package_type =
            parse_choice("--package-type", options.package_type.as_deref(), &["wheel", "libtorch"])?;
        let distribution =
            parse_choice("--distribution", options.distribution.as_deref(), &["manylinux", "almalinux"])?;
        let is_aarch64 = os == "linux-aarch64";
        let is_libtorch = package_type == "libtorch";

        // PyTorch makes libtorch from the wheel for the oldest Python that it supports.
        let default_python = if is_libtorch { "3.10" } else { "3.12" };
        let python = PythonSpec::parse(options.python.as_deref().unwrap_or(default_python))?;

        if is_aarch64 && matches!(accelerator.vendor, Some(Vendor::Rocm | Vendor::Xpu)) {
            let message = "ROCm and oneAPI have no compilers for linux-aarch64";
            return Err(Failure::new(Cause::BadUsage, message, "Give --os linux, or another accelerator."));
        }
        if let Some(base) = &options.base {
            check_image_name("--base", base)?;
        }
        if let Some(path) = &options.gpuwheel {
            check_path_in_build_context(path)?;
        }

        Ok(Self {
            accelerator,
            python,
            is_aarch64,
            is_libtorch,
            is_manylinux: distribution == "manylinux",
            custom_base: options.base.as_deref(),
            gpuwheel_path: options.gpuwheel.as_deref(),
        })
    }

    /// The image that the `FROM` instruction names.
    pub(super) fn base_image(&self) -> &str {
        if let Some(base) = self.custom_base {
            base
        } else if !self.is_manylinux {
            "quay.io/almalinuxorg/almalinux:8"
        } else if self.is_aarch64 {
            "quay.io/pypa/manylinux_2_28_aarch64"
        } else {
            "quay.io/pypa/manylinux_2_28_x86_64"
        }
    }

    /// Whether the base is one of PyPA's manylinux images, which already have a compiler and every Python.
    pub(super) fn has_official_manylinux_base(&self) -> bool {
        self.is_manylinux && self.custom_base.is_none()
    }
}

/// The Python that the image builds with.
pub(super) struct PythonSpec {
    version: Version,
    is_free_threaded: bool,
}

impl PythonSpec {
    /// Parses the value of `--python`, such as `3.12` or `3.14t`.
    fn parse(value: &str) -> Result<Self> {
        let is_free_threaded = value.ends_with('t');
        let oldest = if is_free_threaded { OLDEST_FREE_THREADED_PYTHON } else { OLDEST_PYTHON };
        if let Ok(version) = value.strip_suffix('t').unwrap_or(value).parse::<Version>()
            && version.major == 3
            && version >= oldest
        {
            return Ok(Self { version, is_free_threaded });
        }
        let expected = format!(
            "a version from {OLDEST_PYTHON}, or from {OLDEST_FREE_THREADED_PYTHON}t for a free-threaded one"
        );
        Err(invalid_value("--python", value, &expected))
    }

    /// The version as users write it, such as `3.12` or `3.14t`.
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.version, self.abi_suffix())
    }

    /// Where a manylinux image keeps this interpreter.
    pub(super) fn manylinux_path(&self) -> String {
        let digits = self.version.without_dot();
        format!("/opt/python/cp{digits}-cp{digits}{}/bin/python", self.abi_suffix())
    }

    fn abi_suffix(&self) -> &'static str {
        if self.is_free_threaded { "t" } else { "" }
    }
}

/// Returns the one of `choices` that `value` names, in any letter case. The first choice is the default.
fn parse_choice(option: &str, value: Option<&str>, choices: &[&'static str]) -> Result<&'static str> {
    let value = value.unwrap_or(choices[0]);
    match choices.iter().find(|choice| choice.eq_ignore_ascii_case(value)) {
        Some(choice) => Ok(choice),
        None => Err(invalid_value(option, value, &choices.join(" or "))),
    }
}

fn parse_accelerator(value: &str) -> Result<AcceleratorRequest> {
    if let Ok(request) = value.parse::<AcceleratorRequest>() {
        match request.vendor {
            Some(Vendor::Cpu | Vendor::Cuda) => return Ok(request),
            Some(Vendor::Rocm) if request.version.is_some() => return Ok(request),
            Some(Vendor::Xpu) => return Ok(AcceleratorRequest { version: None, ..request }),
            _ => {}
        }
    }
    Err(invalid_value("--accelerator", value, "cpu, xpu, cuda, or a version such as cuda12.9 or rocm7.2"))
}

/// Accepts only a plain relative path. `COPY` expands variables and wildcards even inside quotes,
/// and it cannot read a file outside the build context.
fn check_path_in_build_context(path: &str) -> Result<()> {
    let has_plain_characters = path.chars().all(|c| c.is_ascii_alphanumeric() || "._-+/ ".contains(c));
    let stays_in_context = path.split('/').all(|component| !matches!(component, "" | ".."));
    let looks_like_option = path.starts_with('-');
    if has_plain_characters && stays_in_context && !looks_like_option {
        return Ok(());
    }
    Err(invalid_value(
        "--gpuwheel",
        path,
        "a plain path inside the build context, such as target/release/gpuwheel",
    ))
}

fn invalid_value(option: &str, value: &str, expected: &str) -> Failure {
    Failure::new(
        Cause::BadUsage,
        format!("{option}: {value:?} is not one of its values"),
        format!("Give {expected}."),
    )
}
