fn main() -> std::process::ExitCode {
    gpuwheel::main()
}
