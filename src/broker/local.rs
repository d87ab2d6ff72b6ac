//! Which files on the caller's side may be sent, or written by a get.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::config::Profile;
use crate::core::line::Refusal;
use crate::core::policy::{Deny, Spared, in_home};
use crate::core::wire::agent::Local;

/// Keyrings and agent tools' own settings, beside a role's default `deny` patterns.
const PRIVATE: &str = "keyrings kwalletd .password-store .pki .claude .claude.json .mcp.json .codex .cursor .gemini \
    .continue .aider* .config/Claude .config/Cursor .config/github-copilot .config/gh .config/corvid-ssh \
    .local/state/corvid-ssh *.gpg *.ovpn";

/// What a shell, a desktop or a common tool runs when it starts, under the home folder.
const START_UP: &str = ".bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv \
    .zprofile .zlogin .zlogout .cshrc .tcshrc .login .kshrc .xinitrc .xprofile .xsession .xsessionrc .pam_environment \
    .gitconfig .vimrc .tmux.conf .config/fish .config/git .config/nvim .config/autostart .config/environment.d \
    .config/systemd .local/share/systemd .local/bin bin";

static CLOSED: LazyLock<Deny> =
    LazyLock::new(|| Deny::new(PRIVATE.split(' ').map(String::from).collect(), Vec::new()));

pub fn check_source(profile: &Profile, local: &Local) -> Result<(), Refusal> {
    check_place(profile, local)?;
    let refuse = |reason: String| Refusal::new(local.typed.to_string_lossy(), reason);
    match local.is_plain_file {
        None => Err(refuse("there is no such file".into())),
        Some(false) => {
            Err(refuse("it is not one plain file".into()).hint("pack a folder with tar first"))
        }
        _ if local.size > profile.max_upload => Err(refuse(format!(
            "it has {} bytes, and the limit is {}",
            local.size, profile.max_upload
        ))
        .hint("an operator can raise the profile's max_upload")),
        _ => Ok(()),
    }
}

pub fn check_destination(profile: &Profile, local: &Local, overwrite: bool) -> Result<(), Refusal> {
    check_place(profile, local)?;
    let refuse = |reason: &str| Refusal::new(local.typed.to_string_lossy(), reason);

    // Each may be a link into a folder of dotfiles.
    let is_start_up = |name| {
        let path = local.home.join(name);
        local.real.starts_with(path.canonicalize().unwrap_or(path))
    };
    if START_UP.split_whitespace().any(is_start_up) {
        return Err(
            refuse("this account runs it, or what it names, by itself").hint("another name")
        );
    }

    match local.is_plain_file {
        Some(false) => Err(refuse("it is not a plain file")),
        Some(true) if !overwrite => Err(refuse("it exists").hint("--overwrite, or another name")),
        _ => Ok(()),
    }
}

fn check_place(profile: &Profile, local: &Local) -> Result<(), Refusal> {
    let typed = local.typed.to_string_lossy();
    let holds = |folder: &String| {
        if folder == "." && local.home.starts_with(&local.cwd) {
            return false;
        }
        let folder = if folder == "." {
            local.cwd.clone()
        } else {
            in_home(&local.home, folder)
        };
        folder.is_absolute()
            && local
                .real
                .starts_with(folder.canonicalize().unwrap_or(folder))
    };
    if !profile.local_folders.iter().any(holds) {
        if local.home.starts_with(&local.cwd) && local.real.starts_with(&local.cwd) {
            return Err(Refusal::new(
                typed,
                "the working folder is the home folder or above it, which is too wide to count",
            )
            .hint("start from a project's folder; an operator can name others in local_folders"));
        }
        let folders: Vec<_> = profile
            .local_folders
            .iter()
            .map(|folder| {
                if folder == "." {
                    "the working folder"
                } else {
                    folder
                }
            })
            .collect();
        return Err(Refusal::new(
            typed,
            "with links followed, it is outside the profile's local folders",
        )
        .hint(format!("a file under {}", folders.join(", "))));
    }
    let closed = CLOSED
        .covering(&without_worktree(&local.real), &Spared::NOTHING)
        .or_else(|| CLOSED.naming(&local.typed, &Spared::NOTHING));
    closed.map_or(Ok(()), |pattern| {
        Err(Refusal::new(
            typed,
            format!(
                "it matches `{pattern}`, a name for keys, credentials or a tool's own settings"
            ),
        ))
    })
}

/// Agent tools keep ordinary checkouts in their own folder, as `.claude/worktrees/NAME`.
fn without_worktree(path: &Path) -> PathBuf {
    let parts: Vec<_> = path.iter().collect();
    let is_tool = |name| {
        [".claude", ".codex", ".cursor"]
            .iter()
            .any(|tool| name == *tool)
    };
    let start = parts
        .windows(2)
        .rposition(|pair| is_tool(pair[0]) && pair[1] == "worktrees")
        .map_or(0, |at| at + 2);
    parts[start..].iter().collect()
}

/// Whether a member of an archive is named like a key or a credentials file. Source trees have `.git`, bundles of
/// certificates and modules called `credentials`, so those are judged by their content alone.
pub fn names_a_key(member: &str) -> bool {
    let ordinary = [
        ".git",
        "*.pem",
        "credentials",
        "credentials.*",
        "secrets",
        "secrets.*",
        ".env.*",
        ".npmrc",
    ];
    let ordinary = Spared {
        lifted_patterns: ordinary.map(String::from).into(),
        lifts_env_files: false,
    };
    CLOSED.covering(Path::new(member), &ordinary).is_some()
}
