use std::process::ExitCode;

use corvid::{gate, install};

fn main() -> ExitCode {
    // These are the forced command's own arguments. What the caller sent is never among them.
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();

    match arguments.first().and_then(|first| first.to_str()) {
        Some("--help" | "-h") => print!("{}\nalso:\n{}", gate::USAGE, install::USAGE),
        Some("--version" | "-V") => println!("corvid-gate {}", env!("CARGO_PKG_VERSION")),
        Some("install" | "uninstall") => return install::main(&arguments),
        _ => return gate::main(&arguments),
    }
    ExitCode::SUCCESS
}
