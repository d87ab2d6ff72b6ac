fn main() -> std::process::ExitCode {
    corvid::client::main()
}
