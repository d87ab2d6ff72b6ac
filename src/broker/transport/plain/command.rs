//! One command as text for a POSIX shell. Every word is quoted, and every path has been judged.

use std::path::{Path, PathBuf};

use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use super::exec::Stdin;
use super::names;
use super::remote::Remote;
use crate::broker::config::only_confined;
use crate::core::eval::{Printed, Stage, State};
use crate::core::line::{Sink, Streams, quote, quote_all};
use crate::core::policy::server::{Found, Kind};
use crate::core::policy::{
    Arg, Bounds, OWN_TEMP, PROGRAM_FOLDERS, PathUse, Run, Spared, Step, Usable, extend_lexically,
};
use crate::core::wire::Ending;

pub(super) struct Speller<'a, 'b> {
    pub remote: &'a Remote,
    pub state: &'b State<'a, PathBuf>,
    pub step: &'b Step,
    /// They cost round trips, so they are resolved only once a path needs them.
    pub bounds: &'b OnceCell<Bounds<'a>>,
}

impl<'a> Speller<'a, '_> {
    pub async fn command(&self, stage: &Stage<'_>) -> Result<String, Ending> {
        let mut command = match stage {
            Stage::Program(run) => self.program(run).await?,
            Stage::Printed(printed) => printing(printed),
        };

        if let Some(input) = &self.step.streams.input {
            let file = self
                .words(&Arg::input(input), &Spared::NOTHING)
                .await?
                .remove(0);
            command += &format!(" <{}", quote(&file));
        }
        Ok(command + redirections(&self.step.streams))
    }

    async fn program(&self, run: &Run) -> Result<String, Ending> {
        let spared = &run.template.spared;
        if let Some(path_use) = run.cwd {
            self.judged(".", path_use, spared).await?;
        }
        let args = try_join_all(run.args.iter().map(|arg| self.words(arg, spared))).await?;

        let mut words = launcher(self.step);
        words.push(run.program.clone());
        words.extend(args.concat());
        Ok(quote_all(&words))
    }

    /// The words that an argument stands for, of which there is at least one.
    async fn words(&self, arg: &Arg, spared: &Spared) -> Result<Vec<String>, Ending> {
        let text = self.state.text_of(&arg.word);
        let path_use = match arg.path_use() {
            None | Some(PathUse::Fixed) => return Ok(vec![text]),
            Some(path_use) => path_use,
        };

        let paths = self
            .state
            .paths_of(arg, self.bounds().await?, &self.remote)
            .await?;
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let judged =
            try_join_all(paths.iter().map(|path| self.judged(path, path_use, spared))).await?;

        let option = &text[..arg.path_at];
        Ok(judged
            .iter()
            .map(|path| format!("{option}{path}"))
            .collect())
    }

    /// The path, spelt so that the program can reach only what was judged.
    async fn judged(
        &self,
        typed: &str,
        path_use: PathUse,
        spared: &Spared,
    ) -> Result<String, Ending> {
        let bounds = self.bounds().await?;
        let found = self.remote.find_one(&self.state.folder.join(typed)).await;

        let usable = bounds
            .check(&self.remote, typed, path_use, spared, &found)
            .await?;
        self.state.check_shown(self.step, &found.real)?;

        if found.kind == Kind::Folder {
            // Nothing here can keep a program from the denied names in a tree, or from following a
            // link out of it.
            if path_use == PathUse::Tree {
                return Err(only_confined(typed).into());
            }
            if usable == Usable::NameOnly {
                return Err(bounds.outside(typed).into());
            }
        }
        Ok(self.spelling(typed, path_use, found))
    }

    fn spelling(&self, typed: &str, path_use: PathUse, found: Found) -> String {
        let folder = &self.state.folder;
        let reads = matches!(path_use, PathUse::Read | PathUse::Tree);
        let judged = if reads || typed.ends_with('/') {
            found.real
        } else {
            found.link
        };

        let mut spelt = folder.clone();
        extend_lexically(&mut spelt, Path::new(typed));

        let mut path = typed.to_string();
        if *folder != self.remote.home && spelt != judged {
            // SFTP followed the links from the home folder, and /proc/self/cwd leads elsewhere
            // after a `cd`.
            path = judged.to_string_lossy().into();
        } else if !typed.starts_with('/') && typed.contains(['@', ':', '=', '+']) {
            // Some programs take `@file`, `host:file` or `name=value` for more than a path.
            path.insert_str(0, "./");
        }

        // zcat, for one, goes on to try a missing name with `.gz` after it.
        if reads && matches!(found.kind, Kind::Absent | Kind::Unseen) {
            path.push('/');
        }
        path
    }

    async fn bounds(&self) -> Result<&Bounds<'a>, Ending> {
        let role = self.state.permit.role();
        Ok(self
            .bounds
            .get_or_try_init(|| self.remote.bounds(role))
            .await?)
    }
}

/// The words before a program's name: its timeout, its variables and `sudo`.
pub(super) fn launcher(step: &Step) -> Vec<String> {
    let mut words = Vec::new();
    if let Some(timeout) = step.prefix.timeout {
        words.push("timeout".into());
        words.push(timeout.as_secs_f64().to_string());
    }

    // `env` runs the program itself, whatever alias or function the shell has for its name.
    words.push("env".into());

    // sudo drops the environment that it is started with. It sets what is given after it, or says
    // that it may not.
    let variables = variables_of(step);
    if step.prefix.sudo {
        words.push("sudo".into());
        words.push("-n".into());
        if variables.is_empty() {
            words.push("--".into());
        }
    }
    words.extend(variables);
    words
}

fn variables_of(step: &Step) -> Vec<String> {
    let mut variables = Vec::new();
    for (name, value) in &step.prefix.env {
        variables.push(format!("{name}={value}"));
    }

    if let Some(run) = step.run() {
        for (name, value) in &run.template.env {
            // With no sandbox, a command has no temporary folder of its own, and needs none.
            if value != OWN_TEMP {
                variables.push(format!("{name}={value}"));
            }
        }
    }
    variables
}

/// All that a session is given to run `pipeline`.
pub(super) fn in_folder(folder: &Path, stdin: Stdin, pipeline: &str) -> String {
    // The session's input is put aside, and stays open for the bytes that keep it from timing out.
    let input = match stdin {
        Stdin::OfCaller => "",
        Stdin::Null => "exec 9<&0 </dev/null; ",
    };
    let path = PROGRAM_FOLDERS.join(":");
    let folder = folder.to_string_lossy();
    let folder = quote(&folder);

    format!("{input}export PATH={path} LC_CTYPE=C.UTF-8 PAGER=cat; cd {folder} || exit; {pipeline}")
}

/// A command that does what a built-in of the pipeline was found to do.
fn printing(printed: &Printed) -> String {
    let stdout = for_printf(&printed.stdout);
    let stderr = for_printf(&printed.stderr);
    format!(
        "(printf %b {stdout}; printf %b {stderr} >&2; exit {})",
        printed.status
    )
}

/// One quoted word, which `printf %b` turns into exactly these bytes.
fn for_printf(bytes: &[u8]) -> String {
    let mut text = String::new();
    for &byte in names::restored(bytes).iter() {
        if byte == b'\\' || !(b' '..=b'~').contains(&byte) {
            text += &format!("\\0{byte:03o}");
        } else {
            text.push(byte.into());
        }
    }
    quote(&text).into()
}

fn redirections(streams: &Streams) -> &'static str {
    match (streams.stdout, streams.stderr) {
        (Sink::Stdout, Sink::Stderr) => "",
        (Sink::Stdout, Sink::Stdout) => " 2>&1",
        (Sink::Stdout, Sink::Null) => " 2>/dev/null",
        (Sink::Stderr, Sink::Stderr) => " >&2",
        (Sink::Stderr, Sink::Stdout) => " 3>&1 >&2 2>&3",
        (Sink::Stderr, Sink::Null) => " >&2 2>/dev/null",
        (Sink::Null, Sink::Stderr) => " >/dev/null",
        (Sink::Null, Sink::Stdout) => " 2>&1 >/dev/null",
        (Sink::Null, Sink::Null) => " >/dev/null 2>&1",
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_prints_a_built_ins_bytes_exactly_and_runs_none_of_them() {
        let mut stdout: Vec<u8> = (0..=255).collect();
        stdout.extend(br"'$(echo x)' \c %s \0123");
        let printed = Printed {
            status: 3,
            stdout,
            stderr: b"-n 1\n".to_vec(),
        };

        for shell in ["/bin/dash", "/bin/bash"] {
            let output = Command::new(shell)
                .args(["-c", &printing(&printed)])
                .output()
                .unwrap();
            assert_eq!(output.stdout, printed.stdout, "{shell}");
            assert_eq!(output.stderr, printed.stderr, "{shell}");
            assert_eq!(output.status.code(), Some(3), "{shell}");
        }
    }
}
