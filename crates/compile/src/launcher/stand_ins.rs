//! Answers for a GPU that is not there: as `nvidia-smi`, and inside the programs that a build compiles to probe for one.

use std::{env, ffi::OsString};

use gpuwheel_model::{
    Version,
    cuda::{self, Sm},
    launcher::{PROBE_HEADER, STAND_IN_CUDA_VARIABLE, STAND_IN_GPUS_VARIABLE, STAND_INS_DIR},
    text,
};

use super::{EXIT_FAILURE, EXIT_SUCCESS, command_line::CommandLine, compiler::Compiler};

/// A source that is larger than this does more than look for a GPU.
const MAX_PROBE_BYTES: u64 = 16 * 1024;
/// CMake finds the `native` architectures with this program.
const CMAKE_PROBE: &str = "CMakeCUDACompilerABI.cu";
/// It is newer than any real driver, so that no project refuses it as too old.
const DRIVER_VERSION: &str = "999.00";

/// Acts as the stand-in program `name`, and returns its exit code.
pub(super) fn run(name: &str, args: &[OsString]) -> i32 {
    let numbers = env::var(STAND_IN_GPUS_VARIABLE).unwrap_or_default();
    let gpus: Vec<Sm> = numbers.split(',').filter_map(|number| number.parse().ok()).collect();
    if gpus.is_empty() {
        eprintln!("{name}: this stand-in answers only during a build");
        return EXIT_FAILURE;
    }

    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    if name == "nvidia-smi" {
        let cuda_version = env::var(STAND_IN_CUDA_VARIABLE).ok().and_then(|version| version.parse().ok());
        print!("{}", nvidia_smi(&args, &gpus, cuda_version));
    } else {
        print!("{}", text::join(gpus.iter().map(|gpu| gpu.number), ","));
    }
    EXIT_SUCCESS
}

/// Adds the header with the stand-ins to a command that compiles a probe program.
pub(super) fn add_probe_header(compiler: &Compiler, args: &mut Vec<String>) {
    if env::var_os(STAND_IN_GPUS_VARIABLE).is_none() {
        return;
    }
    let header = compiler.launcher_dir().with_file_name(STAND_INS_DIR).join(PROBE_HEADER);
    let line = CommandLine::parse(args.clone());
    let Some(source) = line.source().filter(|_| header.exists()) else { return };

    let is_small = source.metadata().is_ok_and(|metadata| metadata.len() <= MAX_PROBE_BYTES);
    let code = if is_small { std::fs::read_to_string(source).unwrap_or_default() } else { String::new() };
    let asks_about_gpu = ["cudaGetDeviceProperties", "cudaDeviceGetAttribute", "cudaGetDeviceCount"];
    let is_program = code.contains("main(") || code.contains("main (");
    let is_probe =
        is_program && !code.contains("<<<") && asks_about_gpu.iter().any(|call| code.contains(call));
    if is_probe || source.file_name() == Some(CMAKE_PROBE) {
        args.extend(["-include".to_owned(), header.into_string()]);
    }
}

/// What nvidia-smi prints for these arguments, in the forms that build scripts read.
fn nvidia_smi(args: &[String], gpus: &[Sm], cuda_version: Option<Version>) -> String {
    let chosen_index: Option<usize> = option_value(args, &["-i", "--id"]).and_then(|id| id.parse().ok());
    let gpus = gpus
        .iter()
        .copied()
        .enumerate()
        .filter(|(index, _)| chosen_index.is_none_or(|chosen| chosen == *index));

    let mut lines = Vec::new();
    if let Some(query) = option_value(args, &["--query-gpu"]) {
        let fields: Vec<_> = query.split(',').map(str::trim).collect();
        if !option_value(args, &["--format"]).is_some_and(|format| format.contains("noheader")) {
            lines.push(fields.join(", "));
        }
        let count = gpus.clone().count();
        for (index, gpu) in gpus {
            lines.push(text::join(fields.iter().map(|field| field_value(field, index, count, gpu)), ", "));
        }
    } else if args.iter().any(|arg| arg == "-L" || arg == "--list-gpus") {
        lines.extend(
            gpus.map(|(index, gpu)| format!("GPU {index}: {} (UUID: {})", product_name(gpu), uuid(index))),
        );
    } else if args.iter().any(|arg| ["-q", "--query", "--version"].contains(&arg.as_str())) {
        lines.push(format!("Driver Version : {DRIVER_VERSION}"));
        lines.push(format!("CUDA Version : {}", text::join(cuda_version, "")));
        lines.extend(gpus.map(|(_, gpu)| format!("    Product Name : {}", product_name(gpu))));
    } else {
        let cuda_version = text::join(cuda_version, "");
        lines.push(format!(
            "| NVIDIA-SMI {DRIVER_VERSION}    Driver Version: {DRIVER_VERSION}    CUDA Version: {cuda_version}    |"
        ));
        lines.extend(gpus.map(|(index, gpu)| format!("|   {index}  {}    Off |", product_name(gpu))));
    }
    lines.join("\n") + "\n"
}

/// The value of an option that is written as `--name=value` or `--name value`.
fn option_value<'a>(args: &'a [String], names: &[&str]) -> Option<&'a str> {
    let position = args.iter().position(|arg| names.contains(&arg.split('=').next().unwrap_or_default()))?;
    match args[position].split_once('=') {
        Some((_, value)) => Some(value),
        None => args.get(position + 1).map(String::as_str),
    }
}

fn field_value(field: &str, index: usize, count: usize, gpu: Sm) -> String {
    match field {
        "compute_cap" => gpu.dotted().to_string(),
        "name" | "gpu_name" => product_name(gpu),
        "index" => index.to_string(),
        "count" => count.to_string(),
        "uuid" | "gpu_uuid" => uuid(index),
        "driver_version" => DRIVER_VERSION.to_owned(),
        // The real program says this about whatever a GPU cannot report.
        _ => "[N/A]".to_owned(),
    }
}

/// The name of a common GPU with this architecture, for the scripts that go by names.
fn product_name(gpu: Sm) -> String {
    let product = cuda::products().find(|(_, number)| *number == gpu.number);
    product.map_or_else(|| format!("NVIDIA sm_{gpu}"), |(name, _)| format!("NVIDIA {name}"))
}

fn uuid(index: usize) -> String {
    format!("GPU-00000000-0000-0000-0000-{index:012}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvidia_smi_answers_in_each_form_that_scripts_ask_in() {
        let answer = |command: &str| {
            let args: Vec<_> = command.split_whitespace().map(str::to_owned).collect();
            nvidia_smi(&args, &[Sm::plain(80), Sm::plain(90)], Some(Version::new(12, 9)))
        };
        assert_eq!(answer("--query-gpu=compute_cap --format=csv,noheader"), "8.0\n9.0\n");
        assert_eq!(
            answer("--query-gpu name,compute_cap --format csv -i 1"),
            "name, compute_cap\nNVIDIA H100, 9.0\n"
        );
        assert_eq!(answer("--id=0 --query-gpu=count,fan.speed --format=csv,noheader,nounits"), "1, [N/A]\n");
        assert!(answer("-L").starts_with("GPU 0: NVIDIA A100 (UUID: GPU-"));
        assert!(answer("").contains("CUDA Version: 12.9"));
    }
}
