//! Where programs are found, and how they are named.

/// Where programs are looked up, in order. It is also every command's `PATH`.
pub const PROGRAM_FOLDERS: &[&str] = &[
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
    "/snap/bin",
    // NixOS: its set-id programs, such as sudo, and then the rest.
    "/run/wrappers/bin",
    "/run/current-system/sw/bin",
    // Nix on another distribution.
    "/nix/var/nix/profiles/default/bin",
];

/// A program's name without its folder.
pub fn bare_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether a program is named without a folder, or in one that is searched anyway.
pub fn is_on_search_path(program: &str) -> bool {
    match program.rsplit_once('/') {
        Some((folder, _)) => PROGRAM_FOLDERS.contains(&folder),
        None => true,
    }
}
