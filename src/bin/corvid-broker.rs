#[global_allocator]
static ALLOCATOR: corvid::os::WipingAllocator = corvid::os::WipingAllocator;

fn main() -> std::process::ExitCode {
    corvid::broker::main()
}
