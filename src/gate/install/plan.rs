//! Changes that are listed before any is made, and whose files are put back if a later step fails.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs};

use crate::gate::program;
use crate::line::quote_all;
use crate::sys::{Account, atomic};

#[derive(Default)]
pub struct Plan {
    steps: Vec<Step>,
    pub notes: Vec<String>,
}

enum Step {
    Run(Vec<String>),
    /// None stands for no file. With an owner, it is changed with that account's rights, which its links cannot abuse.
    File {
        path: PathBuf,
        before: Option<Content>,
        after: Option<Content>,
        owner: Option<Account>,
    },
}

#[derive(PartialEq)]
struct Content {
    bytes: Vec<u8>,
    mode: u32,
}

impl Plan {
    pub fn run(&mut self, words: &[&str]) {
        self.steps.push(Step::Run(words.iter().map(|word| word.to_string()).collect()));
    }

    /// True if that changes the file.
    pub fn write(&mut self, path: &Path, bytes: impl Into<Vec<u8>>, mode: u32) -> Result<bool, String> {
        self.change(path, None, |_| Some(Content { bytes: bytes.into(), mode }))
    }

    /// A file of our own, which is removed when it has nothing to say.
    pub fn keep(&mut self, path: &Path, text: String, mode: u32) -> Result<bool, String> {
        self.change(path, None, |_| (!text.is_empty()).then(|| Content { bytes: text.into(), mode }))
    }

    /// Someone else's file, which keeps its mode.
    pub fn edit(&mut self, path: &Path, text: String, owner: Option<&Account>) -> Result<bool, String> {
        self.change(path, owner, |before| {
            let mode = before.map(|before| before.mode).or((!text.is_empty()).then_some(0o600))?;
            Some(Content { bytes: text.into(), mode })
        })
    }

    fn change(
        &mut self,
        path: &Path,
        owner: Option<&Account>,
        after: impl FnOnce(Option<&Content>) -> Option<Content>,
    ) -> Result<bool, String> {
        let load = || Ok(Content { bytes: fs::read(path)?, mode: fs::metadata(path)?.permissions().mode() & 0o777 });
        let before = unless_missing(path, owner.map_or_else(load, |owner| owner.act(load)))?;
        let after = after(before.as_ref());
        let differs = before != after;
        self.steps.extend(differs.then(|| Step::File { path: path.into(), before, after, owner: owner.cloned() }));
        Ok(differs)
    }

    /// Makes the changes, and keeps them if `check` passes.
    pub fn carry_out(self, dry_run: bool, check: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
        if !dry_run {
            let mut begun = 0;
            let made = self.steps.iter().try_for_each(|step| step.take(false).map(|()| begun += 1));
            made.and_then(|()| check()).map_err(|error| {
                let undone = self.steps[..begun].iter().rev().filter_map(|step| step.take(true).err());
                undone.fold(format!("{error}\nthe files were put back as they were"), |all, error| {
                    format!("{all}, but {error}")
                })
            })?;
        }
        self.steps.iter().for_each(|step| println!("{} {step}", if dry_run { "would" } else { "changed:" }));
        if self.steps.is_empty() {
            println!("nothing to change");
        }
        self.notes.iter().for_each(|note| println!("note: {note}"));
        Ok(())
    }
}

impl Step {
    fn take(&self, backwards: bool) -> Result<(), String> {
        let (path, content, owner) = match self {
            Step::Run(_) if backwards => return Ok(()),
            Step::Run(words) => return output(&Vec::from_iter(words.iter().map(String::as_str)), "").map(drop),
            Step::File { path, before, after, owner } => (path, if backwards { before } else { after }, owner),
        };
        let put = || match content {
            None => fs::remove_file(path),
            Some(Content { bytes, mode }) => {
                fs::create_dir_all(path.parent().unwrap_or(path))?;
                atomic::write(path, bytes, *mode)?;
                fs::set_permissions(path, fs::Permissions::from_mode(*mode))
            }
        };
        owner.as_ref().map_or_else(put, |owner| owner.act(put)).map_err(|error| format!("{}: {error}", path.display()))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Run(words) => write!(f, "run {}", quote_all(words)),
            Step::File { path, after: None, .. } => write!(f, "remove {}", path.display()),
            Step::File { path, .. } => write!(f, "write {}", path.display()),
        }
    }
}

pub fn read(path: &Path) -> Result<Option<String>, String> {
    unless_missing(path, fs::read_to_string(path))
}

pub fn unless_missing<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, String> {
    match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}

/// What a system program prints, given that it succeeds.
pub fn output(words: &[&str], input: &str) -> Result<String, String> {
    let program = program::find(words[0])?.ok_or_else(|| format!("{} is not installed: install it first", words[0]))?;
    let run = || {
        let mut command = Command::new(program.path);
        let mut child = command
            .args(&words[1..])
            .env("LC_ALL", "C")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes())).transpose()?;
        child.wait_with_output()
    };
    let ran = run().map_err(|error| format!("cannot run {}: {error}", words[0]))?;
    let [stdout, stderr] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if ran.status.success() {
        Ok(stdout)
    } else {
        Err(format!("`{}` failed: {}", words.join(" "), (stderr + &stdout).trim()))
    }
}
