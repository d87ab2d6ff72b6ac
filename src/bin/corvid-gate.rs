fn main() -> std::process::ExitCode {
    corvid::gate::main()
}
