//! The `gpuwheel` executable. It corrects PATH for `uvx`, and leaves all else to the library.

mod uvx;

fn main() -> std::process::ExitCode {
    if let Some(path) = uvx::corrected_path() {
        // SAFETY: no other thread has been started.
        unsafe { std::env::set_var("PATH", path) };
    }
    gpuwheel::main()
}
