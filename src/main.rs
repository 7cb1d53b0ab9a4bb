fn main() -> std::process::ExitCode {
    terrace::main()
}
