//! A fake `nvcc.exe`, for a toolkit that only has to be found.
//!
//! It reports its version and its GPU architectures. Any other call is logged and does nothing.

use anyhow::Result;

use crate::diagnostics::print_lines;

pub(crate) fn run((major, minor): (u32, u32), gpu_codes: &[u32], args: &[String]) -> Result<()> {
    let has_option = |long: &str, short: &str| args.iter().any(|arg| arg == long || arg == short);

    if has_option("--version", "-V") {
        print_lines("nvcc: NVIDIA (R) Cuda compiler driver");
        print_lines(&format!("Cuda compilation tools, release {major}.{minor}, V{major}.{minor}.41"));
    } else if has_option("--list-gpu-code", "-code-ls") {
        for code in gpu_codes {
            print_lines(&format!("sm_{code}"));
        }
    } else if has_option("--list-gpu-arch", "-arch-ls") {
        for code in gpu_codes {
            print_lines(&format!("compute_{code}"));
        }
    }
    Ok(())
}
