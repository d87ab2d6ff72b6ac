//! Running a line on a plain host, one pipeline at a time, so that each path is checked in the folder where it is used.

use std::cell::RefCell;
use std::future::pending;
use std::path::{Path, PathBuf};

use futures_util::future::try_join_all;
use russh::{ChannelMsg, Sig};
use tokio::sync::OnceCell;

use super::remote::Remote;
use super::{Caller, only_confined};
use crate::broker::link::MAX_QUIET;
use crate::core::line::{Pipeline, Refusal, Sink, Word, quote, quote_all};
use crate::core::policy::resolve::Resolution;
use crate::core::policy::server::{Found, Kind};
use crate::core::policy::{
    Action, Arg, Bounds, Builtin, Class, GlobBudget, OWN_TEMP, PROGRAM_FOLDERS, PathUse, Permit,
    Spared, Step, Test, Usable, extend_lexically, in_home,
};
use crate::core::secrets::REDACTED;
use crate::core::secrets::stream::Hider;
use crate::core::wire::{Ending, Outcome, Stream};

/// The kernel takes 128 KiB for the one argument that sshd gives the shell. Past twice that, sshd drops the connection.
const MAX_COMMAND: usize = 100_000;
const MAX_HIDDEN: usize = 16 << 20;

struct Shell<'a> {
    remote: &'a Remote,
    permit: &'a Permit,
    caller: &'a Caller,
    bounds: OnceCell<Bounds<'a>>,
    /// The paths that the operator approved.
    shown: Option<Resolution>,
    notices: RefCell<Vec<String>>,
    cwd: PathBuf,
    status: u8,
    /// The highest class that has been started.
    ran: Option<Class>,
    glob_budget: GlobBudget,
}

pub async fn run(
    remote: &Remote,
    permit: &Permit,
    shown: Option<Resolution>,
    caller: &Caller,
) -> Result<Ending, Ending> {
    let mut shell = Shell {
        remote,
        permit,
        caller,
        bounds: OnceCell::new(),
        shown,
        notices: RefCell::default(),
        cwd: remote.home.clone(),
        status: 0,
        ran: None,
        glob_budget: GlobBudget::default(),
    };
    for (when, pipeline) in permit.script().flat() {
        if when.is_none_or(|when| when.holds(shell.status)) {
            let status = shell.pipeline(pipeline).await;
            shell.status = status.map_err(|ending| {
                if let Some(class) = shell.ran {
                    ending.after_commands(class > Class::Read)
                } else {
                    ending
                }
            })?;
            if pipeline.exits() {
                break;
            }
        }
    }
    Ok(Ending {
        notices: shell.notices.take(),
        ..Ending::done(shell.status)
    })
}

impl<'a> Shell<'a> {
    async fn pipeline(&mut self, pipeline: &Pipeline<Step>) -> Result<u8, Ending> {
        let steps = &pipeline.commands;
        let entered = match &steps[..] {
            [
                Step {
                    action: Action::Builtin(Builtin::Cd(folder)),
                    ..
                },
            ] => Some(self.caller.in_time(self.folder(folder.as_ref())).await?),
            _ => None,
        };
        let commands = self
            .caller
            .in_time(try_join_all(steps.iter().map(|step| self.command(step))))
            .await?;
        let takes_input =
            steps[0].streams.input.is_none() && steps[0].run().is_some_and(|run| run.reads_stdin);
        let line = format!(
            "{}export PATH={} LC_CTYPE=C.UTF-8 PAGER=cat; cd {} || exit; {}",
            if takes_input {
                ""
            } else {
                "exec 9<&0 </dev/null; "
            },
            PROGRAM_FOLDERS.join(":"),
            quote(&self.cwd.to_string_lossy()),
            commands.join(" | ")
        );
        if line.len() > MAX_COMMAND {
            let reason = format!(
                "with its globs expanded it has {} bytes, and a plain host takes {MAX_COMMAND}",
                line.len()
            );
            return Err(Refusal::new(&steps[0].argv[0], reason)
                .hint("a narrower pattern, or several calls")
                .into());
        }

        // The pipeline's commands have seen all of it by now, so this stops only accidents.
        let prints = steps
            .iter()
            .filter_map(Step::run)
            .find_map(|run| run.template.prints);
        let hider = prints.map(|prints| prints.hider(self.permit.role().clone(), None, Vec::new()));

        let status = self.exec(line, takes_input, hider).await?;
        self.ran = self.ran.max(steps.iter().map(Step::class).max());
        self.cwd = entered.filter(|_| status == 0).unwrap_or(self.cwd.clone());
        Ok(status)
    }

    /// One command as shell text. Every word is quoted, and every path has been judged.
    async fn command(&self, step: &Step) -> Result<String, Ending> {
        let mut words = Vec::new();
        words.extend(
            step.prefix
                .timeout
                .iter()
                .flat_map(|timeout| ["timeout".into(), timeout.as_secs_f64().to_string()]),
        );
        // `env` runs the program itself, whatever alias or function the shell has for its name.
        words.push("env".into());
        // With no sandbox, a command has no temporary folder of its own, and needs none.
        let of_template = step
            .run()
            .into_iter()
            .flat_map(|run| &run.template.env)
            .filter(|(_, value)| *value != OWN_TEMP);
        words.extend(
            step.prefix
                .env
                .iter()
                .map(|(name, value)| (name, value))
                .chain(of_template)
                .map(|(name, value)| format!("{name}={value}")),
        );
        if step.prefix.sudo {
            // sudo drops the environment that it is started with. It sets what is given after it, or says that it may not.
            let variables =
                words.split_off(words.iter().position(|word| word == "env").unwrap_or(0) + 1);
            words.extend(["sudo".into(), "-n".into()]);
            words.extend(if variables.is_empty() {
                vec!["--".into()]
            } else {
                variables
            });
        }
        let text = |word: &Word| crate::core::eval::text_of(word, self.status);
        match &step.action {
            Action::Run(run) => {
                if let Some(path_use) = run.cwd {
                    self.check(Some(step), ".", path_use, &run.template.spared)
                        .await?;
                }
                words.push(run.program.clone());
                let args = run
                    .args
                    .iter()
                    .map(|arg| self.words(Some(step), arg, &run.template.spared));
                words.extend(try_join_all(args).await?.concat());
            }
            Action::Builtin(Builtin::Echo(args)) => {
                words.push("echo".into());
                for arg in args {
                    match self.words(None, arg, &Spared::NOTHING).await {
                        Err(_) if Builtin::echoes_as_text(&arg.word) => {
                            words.push(self.spelt(&arg.word))
                        }
                        expanded => words.extend(expanded?),
                    }
                }
            }
            Action::Builtin(Builtin::Status(status)) => words.push((*status == 0).to_string()),
            Action::Builtin(Builtin::Test { negated, test }) => {
                words.extend(
                    ["test".into()]
                        .into_iter()
                        .chain(negated.then(|| "!".into())),
                );
                words.extend(match test {
                    Test::File(letter, arg) => [
                        vec![format!("-{letter}")],
                        self.words(None, arg, &Spared::NOTHING).await?,
                    ]
                    .concat(),
                    Test::NotEmpty(word) => vec!["-n".into(), text(word)],
                    Test::Compare(left, operator, right) => {
                        vec![text(left), operator.clone(), text(right)]
                    }
                });
            }
            Action::Builtin(Builtin::Locate {
                names,
                knows_builtins: false,
            }) => words.extend([&["which".into()], &names[..]].concat()),
            Action::Builtin(Builtin::Locate { names, .. }) => {
                words = [&["command".into(), "-v".into()], &names[..]].concat()
            }
            Action::Builtin(Builtin::Exit(status)) => {
                words = vec!["exit".into(), status.unwrap_or(self.status).to_string()]
            }
            Action::Builtin(Builtin::Pwd) => words = vec!["pwd".into()],
            Action::Builtin(Builtin::Cd(folder)) => {
                words = vec![
                    "cd".into(),
                    self.folder(folder.as_ref()).await?.to_string_lossy().into(),
                ]
            }
            Action::File(_) => return Err(crate::core::policy::not_a_command().into()),
        }
        let mut command = quote_all(&words);
        if let Some(input) = &step.streams.input {
            command += &format!(
                " <{}",
                quote(
                    &self
                        .words(Some(step), &Arg::input(input), &Spared::NOTHING)
                        .await?[0]
                )
            );
        }
        Ok(command + redirections(step.streams.stdout, step.streams.stderr))
    }

    fn spelt(&self, word: &Word) -> String {
        let text = crate::core::eval::text_of(word, self.status);
        if word.starts_at_home() {
            in_home(&self.remote.home, &text).to_string_lossy().into()
        } else {
            text
        }
    }

    /// With `step`, each path must be one that the operator was shown for it.
    async fn words(
        &self,
        step: Option<&Step>,
        arg: &Arg,
        spared: &Spared,
    ) -> Result<Vec<String>, Ending> {
        let text = crate::core::eval::text_of(&arg.word, self.status);
        let path_use = match arg.path_use() {
            None | Some(PathUse::Fixed) => return Ok(vec![text]),
            Some(path_use) => path_use,
        };

        let expansion = self
            .bounds()
            .await?
            .expand(&self.remote, &self.cwd, arg, &self.glob_budget)
            .await?;
        self.notices
            .borrow_mut()
            .extend(expansion.notices.into_iter().take(5));

        let paths: Vec<_> = expansion
            .paths
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        let checked = try_join_all(
            paths
                .iter()
                .map(|path| self.check(step, path, path_use, spared)),
        )
        .await?;
        Ok(checked
            .iter()
            .map(|path| format!("{}{path}", &text[..arg.path_at]))
            .collect())
    }

    /// The path spelt so that the program can reach only what was judged.
    async fn check(
        &self,
        step: Option<&Step>,
        typed: &str,
        path_use: PathUse,
        spared: &Spared,
    ) -> Result<String, Ending> {
        let bounds = self.bounds().await?;
        let found = self.remote.find_one(&self.cwd.join(typed)).await;
        let usable = bounds
            .check(&self.remote, typed, path_use, spared, &found)
            .await?;
        if let (Some(shown), Some(step)) = (&self.shown, step) {
            shown.check_shown(self.permit, step, &self.cwd, &found.real)?;
        }

        let Found { real, link, kind } = found;
        match path_use {
            _ if kind != Kind::Folder => {}
            // Nothing here can keep a program from the denied names in a tree, or from following a link out of it.
            PathUse::Tree => return Err(only_confined(typed).into()),
            _ if usable == Usable::NameOnly => return Err(bounds.outside(typed).into()),
            _ => {}
        }

        let reads = matches!(path_use, PathUse::Read | PathUse::Tree);
        let (mut spelt, judged) = (
            self.cwd.clone(),
            if reads || typed.ends_with('/') {
                real
            } else {
                link
            },
        );
        extend_lexically(&mut spelt, Path::new(typed));
        let path = match typed {
            // SFTP followed the links from the home folder, and /proc/self/cwd leads elsewhere after a `cd`.
            _ if self.cwd != self.remote.home && spelt != judged => judged.to_string_lossy().into(),
            // Some programs take `@file`, `host:file` or `name=value` for more than a path.
            _ if !typed.starts_with('/') && typed.contains(['@', ':', '=', '+']) => {
                format!("./{typed}")
            }
            _ => typed.to_string(),
        };
        // zcat, for one, goes on to try a missing name with `.gz` after it.
        Ok(if reads && matches!(kind, Kind::Absent | Kind::Unseen) {
            path + "/"
        } else {
            path
        })
    }

    async fn folder(&self, folder: Option<&Arg>) -> Result<PathBuf, Ending> {
        let Some(arg) = folder else {
            return Ok(self.remote.home.clone());
        };
        let typed = match arg.word.glob() {
            Some(_) => self
                .words(None, arg, &Spared::NOTHING)
                .await?
                .remove(0)
                .into(),
            None if arg.word.starts_at_home() => in_home(&self.remote.home, &arg.word.text),
            None => PathBuf::from(&arg.word.text),
        };
        let (mut logical, bounds) = (self.cwd.clone(), self.bounds().await?);
        extend_lexically(&mut logical, Path::new(&typed));
        if logical != self.remote.home && !bounds.may_enter(&self.remote.locate(&logical).await) {
            return Err(bounds.outside(&arg.word.text).into());
        }
        Ok(logical)
    }

    async fn bounds(&self) -> Result<&Bounds<'a>, Ending> {
        Ok(self
            .bounds
            .get_or_try_init(|| self.remote.bounds(self.permit.role()))
            .await?)
    }

    async fn exec(
        &self,
        line: String,
        takes_input: bool,
        mut hider: Option<Hider>,
    ) -> Result<u8, Ending> {
        let (caller, mut status) = (self.caller, None);
        let (channel, _turn) = caller.in_time(self.remote.session()).await?;
        let (mut from, to) = channel.split();
        to.exec(false, super::names::to_bytes(&line))
            .await
            .map_err(Ending::not_started)?;
        let feed = async {
            if takes_input {
                while let Some(piece) = caller.input().await
                    && to.data_bytes(piece).await.is_ok()
                {}
                let _ = to.eof().await;
            } else {
                // sshd's `ChannelTimeout` closes a channel that carries no data. The line has put its input aside, so
                // these bytes reach no command.
                loop {
                    tokio::time::sleep(MAX_QUIET).await;
                    if to.data_bytes(vec![b'\n']).await.is_err() {
                        break;
                    }
                }
            }
            pending().await
        };
        let relay = async {
            while let Some(message) = from.wait().await {
                match message {
                    ChannelMsg::Data { data } => match &mut hider {
                        Some(hider) if hider.size() > MAX_HIDDEN => {
                            return Err(Ending::new(
                                Outcome::Truncated,
                                "truncated: too much output to hide at once",
                            ));
                        }
                        Some(hider) => hider.push(&data),
                        None => caller.output(Stream::Stdout, &data).await,
                    },
                    ChannelMsg::ExtendedData { data, .. } => {
                        caller.output(Stream::Stderr, &data).await
                    }
                    ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status as u8),
                    ChannelMsg::ExitSignal { .. } => status = Some(255),
                    _ => {}
                }
            }
            if let Some(hider) = &mut hider {
                caller.output(Stream::Stdout, &hider.release_all()).await;
                if hider.has_hidden() {
                    self.notices
                        .borrow_mut()
                        .push(format!("hidden: secret values are shown as {REDACTED}"));
                }
            }
            status.ok_or_else(|| {
                Ending::new(Outcome::Unknown, "the session ended with no exit status")
            })
        };
        let result = caller
            .in_time(async {
                tokio::select! {
                    result = relay => result,
                    never = feed => never,
                    never = self.remote.keep_sftp_open() => never,
                }
            })
            .await;
        if result.is_err() {
            let _ = to.signal(Sig::KILL).await;
        }
        let _ = to.close().await;
        result
    }
}

fn redirections(stdout: Sink, stderr: Sink) -> &'static str {
    match (stdout, stderr) {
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
