#[global_allocator]
static ALLOCATOR: corvid::sys::WipingAllocator = corvid::sys::WipingAllocator;

fn main() -> std::process::ExitCode {
    corvid::broker::main()
}
