//! Which files on the caller's side may be sent, or written by a get.
//!
//! `corvid-ssh` says where the file is, so this guards against an agent's mistake or a planted
//! instruction, and not against a program that speaks to the socket itself.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::broker::config::Profile;
use crate::core::line::Refusal;
use crate::core::policy::{Deny, Spared, in_home};
use crate::core::wire::agent::{Local, LocalKind};

/// Keyrings and agent tools' own settings, beside a role's default `deny` patterns.
const PRIVATE: &[&str] = &[
    "keyrings",
    "kwalletd",
    ".password-store",
    ".pki",
    ".claude",
    ".claude.json",
    ".mcp.json",
    ".codex",
    ".cursor",
    ".gemini",
    ".continue",
    ".aider*",
    ".config/Claude",
    ".config/Cursor",
    ".config/github-copilot",
    ".config/gh",
    ".config/corvid-ssh",
    ".local/state/corvid-ssh",
    "*.gpg",
    "*.ovpn",
];

/// What a shell, a desktop or a common tool runs when it starts, under the home folder.
const START_UP: &[&str] = &[
    ".bashrc",
    ".bashrc.d",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".zlogout",
    ".cshrc",
    ".tcshrc",
    ".login",
    ".kshrc",
    ".xinitrc",
    ".xprofile",
    ".xsession",
    ".xsessionrc",
    ".pam_environment",
    ".gitconfig",
    ".vimrc",
    ".tmux.conf",
    ".config/fish",
    ".config/git",
    ".config/nvim",
    ".config/autostart",
    ".config/environment.d",
    ".config/systemd",
    ".local/share/systemd",
    ".local/bin",
    "bin",
];

/// Source trees have `.git`, bundles of certificates and modules called `credentials`, so in an
/// archive these are judged by their content alone.
const ORDINARY_IN_SOURCE: &[&str] = &[
    ".git",
    "*.pem",
    "credentials",
    "credentials.*",
    "secrets",
    "secrets.*",
    ".env.*",
    ".npmrc",
];

/// Agent tools keep ordinary checkouts in their own folder, as `.claude/worktrees/NAME`.
const WITH_WORKTREES: &[&str] = &[".claude", ".codex", ".cursor"];

static CLOSED: LazyLock<Deny> = LazyLock::new(|| Deny::new(owned(PRIVATE), Vec::new()));

pub fn check_source(profile: &Profile, local: &Local) -> Result<(), Refusal> {
    check_place(profile, local)?;

    match local.kind {
        LocalKind::RegularFile => {}
        LocalKind::Absent => return Err(refuse(local, "there is no such file")),
        LocalKind::Other => {
            let refusal = refuse(local, "it is not one plain file");
            return Err(refusal.hint("pack a folder with tar first"));
        }
    }

    if local.size > profile.max_upload {
        let reason = format!(
            "it has {} bytes, and the limit is {}",
            local.size, profile.max_upload
        );
        return Err(refuse(local, &reason).hint("an operator can raise the profile's max_upload"));
    }
    Ok(())
}

pub fn check_destination(profile: &Profile, local: &Local) -> Result<(), Refusal> {
    check_place(profile, local)?;

    for name in START_UP {
        // Each may be a link into a folder of dotfiles.
        if local.real.starts_with(real(local.home.join(name))) {
            let refusal = refuse(local, "this account runs it, or what it names, by itself");
            return Err(refusal.hint("another name"));
        }
    }

    if local.kind == LocalKind::Other {
        return Err(refuse(local, "it is not a plain file"));
    }
    Ok(())
}

pub fn check_absent(local: &Local) -> Result<(), Refusal> {
    if local.kind != LocalKind::Absent {
        return Err(refuse(local, "it exists").hint("--overwrite, or another name"));
    }
    Ok(())
}

fn check_place(profile: &Profile, local: &Local) -> Result<(), Refusal> {
    if !profile
        .local_folders
        .iter()
        .any(|folder| holds(folder, local))
    {
        return Err(outside_the_folders(profile, local));
    }

    let by_real_path = CLOSED.covering(&without_worktree(&local.real), &Spared::NOTHING);
    let Some(pattern) = by_real_path.or_else(|| CLOSED.naming(&local.typed, &Spared::NOTHING))
    else {
        return Ok(());
    };
    let reason =
        format!("it matches `{pattern}`, a name for keys, credentials or a tool's own settings");
    Err(refuse(local, &reason))
}

fn holds(folder: &str, local: &Local) -> bool {
    let folder = match folder {
        "." if works_above_home(local) => return false,
        "." => local.cwd.clone(),
        _ => in_home(&local.home, folder),
    };
    folder.is_absolute() && local.real.starts_with(real(folder))
}

fn works_above_home(local: &Local) -> bool {
    local.home.starts_with(&local.cwd)
}

fn outside_the_folders(profile: &Profile, local: &Local) -> Refusal {
    if works_above_home(local) && local.real.starts_with(&local.cwd) {
        let reason =
            "the working folder is the home folder or above it, which is too wide to count";
        let hint = "start from a project's folder; an operator can name others in local_folders";
        return refuse(local, reason).hint(hint);
    }

    let mut folders = Vec::new();
    for folder in &profile.local_folders {
        folders.push(if folder == "." {
            "the working folder"
        } else {
            folder
        });
    }
    let reason = "with links followed, it is outside the profile's local folders";
    refuse(local, reason).hint(format!("a file under {}", folders.join(", ")))
}

fn without_worktree(path: &Path) -> PathBuf {
    let parts: Vec<_> = path.iter().collect();
    let is_worktrees = |pair: &[&std::ffi::OsStr]| {
        WITH_WORKTREES.iter().any(|tool| pair[0] == *tool) && pair[1] == "worktrees"
    };

    match parts.windows(2).rposition(is_worktrees) {
        Some(at) => parts[at + 2..].iter().collect(),
        None => parts.iter().collect(),
    }
}

/// Whether a member of an archive is named like a key or a credentials file.
pub fn names_a_key(member: &str) -> bool {
    let ordinary = Spared {
        lifted_patterns: owned(ORDINARY_IN_SOURCE),
        lifts_env_files: false,
    };
    CLOSED.covering(Path::new(member), &ordinary).is_some()
}

/// With links followed, if it exists.
fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

fn owned(patterns: &[&str]) -> Vec<String> {
    patterns.iter().map(|pattern| pattern.to_string()).collect()
}

fn refuse(local: &Local, reason: &str) -> Refusal {
    Refusal::new(local.typed.to_string_lossy(), reason)
}
