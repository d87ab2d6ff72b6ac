//! Running a line on a plain host, one pipeline at a time, so that each path is checked in the folder where it is used.

use std::future::pending;
use std::path::{Path, PathBuf};

use futures_util::future::{join, try_join_all};
use russh::{ChannelMsg, Sig};
use tokio::sync::OnceCell;

use super::remote::{Checked, Remote};
use super::{Caller, only_confined};
use crate::broker::link::MAX_QUIET;
use crate::line::{Pipeline, Sink, quote, quote_all};
use crate::policy::{
    Action, Arg, Bounds, Builtin, Class, Glob, GlobBudget, OWN_TEMP, PROGRAM_FOLDERS, PathUse, Permit, Step, Test,
    extend_lexically, in_home,
};
use crate::wire::{Ending, Outcome, Stream};

struct Shell<'a> {
    remote: &'a Remote,
    permit: &'a Permit,
    caller: &'a Caller,
    bounds: OnceCell<Bounds<'a>>,
    cwd: PathBuf,
    status: u8,
    /// The highest class that has been started.
    ran: Option<Class>,
    glob_budget: GlobBudget,
}

pub async fn run(remote: &Remote, permit: &Permit, caller: &Caller) -> Result<Ending, Ending> {
    let mut shell = Shell {
        remote,
        permit,
        caller,
        bounds: OnceCell::new(),
        cwd: remote.home.clone(),
        status: 0,
        ran: None,
        glob_budget: GlobBudget::default(),
    };
    for pipeline in permit.script().pipelines.iter() {
        if pipeline.runs_after(shell.status) {
            let status = shell.pipeline(pipeline).await;
            shell.status = status.map_err(|ending| {
                if let Some(class) = shell.ran { ending.after_commands(class > Class::Read) } else { ending }
            })?;
            if pipeline.exits() {
                break;
            }
        }
    }
    Ok(Ending::done(shell.status))
}

impl<'a> Shell<'a> {
    async fn pipeline(&mut self, pipeline: &Pipeline<Step>) -> Result<u8, Ending> {
        let steps = &pipeline.commands;
        let entered = match &steps[..] {
            [Step { action: Action::Builtin(Builtin::Cd(folder)), .. }] => {
                Some(self.caller.in_time(self.folder(folder.as_ref())).await?)
            }
            _ => None,
        };
        let commands = self.caller.in_time(try_join_all(steps.iter().map(|step| self.command(step)))).await?;
        let takes_input = steps[0].streams.input.is_none() && steps[0].run().is_some_and(|run| run.reads_stdin);
        let line = format!(
            "{}export PATH={} LC_CTYPE=C.UTF-8 PAGER=cat; cd {} || exit; {}",
            if takes_input { "" } else { "exec 9<&0 </dev/null; " },
            PROGRAM_FOLDERS.join(":"),
            quote(&self.cwd.to_string_lossy()),
            commands.join(" | ")
        );
        let status = self.exec(line, takes_input).await?;
        self.ran = self.ran.max(steps.iter().map(Step::class).max());
        self.cwd = entered.filter(|_| status == 0).unwrap_or(self.cwd.clone());
        Ok(status)
    }

    /// One command as shell text. Every word is quoted, and every path has been judged.
    async fn command(&self, step: &Step) -> Result<String, Ending> {
        let mut words = Vec::new();
        words.extend(
            step.prefix.timeout.iter().flat_map(|timeout| ["timeout".into(), timeout.as_secs_f64().to_string()]),
        );
        // `env` runs the program itself, whatever alias or function the shell has for its name.
        words.push("env".into());
        // With no sandbox, a command has no temporary folder of its own, and needs none.
        let of_template =
            step.run().into_iter().flat_map(|run| &run.template.env).filter(|(_, value)| *value != OWN_TEMP);
        words.extend(
            step.prefix
                .env
                .iter()
                .map(|(name, value)| (name, value))
                .chain(of_template)
                .map(|(name, value)| format!("{name}={value}")),
        );
        words.extend(["sudo", "-n", "--"].into_iter().filter(|_| step.prefix.sudo).map(String::from));
        let text = |word: &crate::line::Word| word.with_status(self.status);
        match &step.action {
            Action::Run(run) => {
                if let Some(path_use) = run.cwd {
                    self.check(".", path_use, &run.template.sees).await?;
                }
                words.push(run.program.clone());
                words.extend(self.all_words(&run.args, &run.template.sees).await?);
            }
            Action::Builtin(Builtin::Echo(args)) => {
                words.extend([vec!["echo".into()], self.all_words(args, &[]).await?].concat())
            }
            Action::Builtin(Builtin::Status(status)) => words.push((*status == 0).to_string()),
            Action::Builtin(Builtin::Test { negated, test }) => {
                words.extend(["test".into()].into_iter().chain(negated.then(|| "!".into())));
                words.extend(match test {
                    Test::File(letter, arg) => [vec![format!("-{letter}")], self.words(arg, &[]).await?].concat(),
                    Test::NotEmpty(word) => vec!["-n".into(), text(word)],
                    Test::Compare(left, operator, right) => vec![text(left), operator.clone(), text(right)],
                });
            }
            Action::Builtin(Builtin::Locate { names, knows_builtins: false }) => {
                words.extend([&["which".into()], &names[..]].concat())
            }
            Action::Builtin(Builtin::Locate { names, .. }) => {
                words = [&["command".into(), "-v".into()], &names[..]].concat()
            }
            Action::Builtin(Builtin::Exit(status)) => {
                words = vec!["exit".into(), status.unwrap_or(self.status).to_string()]
            }
            Action::Builtin(Builtin::Pwd) => words = vec!["pwd".into()],
            Action::Builtin(Builtin::Cd(folder)) => {
                words = vec!["cd".into(), self.folder(folder.as_ref()).await?.to_string_lossy().into()]
            }
            Action::File(_) => return Err(crate::policy::not_a_command().into()),
        }
        let mut command = quote_all(&words);
        if let Some(input) = &step.streams.input {
            command += &format!(" <{}", quote(&self.words(&Arg::input(input), &[]).await?[0]));
        }
        Ok(command + redirections(step.streams.stdout, step.streams.stderr))
    }

    async fn all_words(&self, args: &[Arg], sees: &[String]) -> Result<Vec<String>, Ending> {
        Ok(try_join_all(args.iter().map(|arg| self.words(arg, sees))).await?.concat())
    }

    async fn words(&self, arg: &Arg, sees: &[String]) -> Result<Vec<String>, Ending> {
        let text = arg.word.with_status(self.status);
        let Some(path_use) = arg.path_use().filter(|&path_use| path_use != PathUse::Fixed) else {
            return Ok(vec![text]);
        };
        let (lead, typed) = text.split_at(arg.path_at);
        let mut paths = match arg
            .glob()
            .map(|pattern| Glob::new(pattern, arg.word.home.then_some(&self.remote.home), &self.glob_budget))
        {
            Some(glob) => self.remote.expand(self.bounds().await?, &self.cwd, typed, glob).await?,
            None => Vec::new(),
        };
        arg.check_count(paths.len())?;
        if paths.is_empty() {
            paths.push(if arg.word.home {
                in_home(&self.remote.home, typed).to_string_lossy().into()
            } else {
                typed.into()
            });
        }
        let checked = try_join_all(paths.iter().map(|path| self.check(path, path_use, sees))).await?;
        Ok(checked.iter().map(|path| format!("{lead}{path}")).collect())
    }

    /// The path spelt so that the program can reach only what was judged.
    async fn check(&self, typed: &str, path_use: PathUse, sees: &[String]) -> Result<String, Ending> {
        let bounds = self.bounds().await?;
        let stat = self.remote.sftp.stat(self.cwd.join(typed).to_string_lossy().into_owned());
        let (checked, found) = join(self.remote.check(bounds, &self.cwd, typed, path_use, sees), stat).await;
        let (Checked { real, link, is_usable }, reads) = (checked?, matches!(path_use, PathUse::Read | PathUse::Tree));
        match path_use {
            _ if !found.as_ref().is_ok_and(|found| found.attrs.is_dir()) => {}
            // Nothing here can keep a program from the denied names in a tree, or from following a link out of it.
            PathUse::Tree => return Err(only_confined(typed).into()),
            _ if !is_usable => return Err(bounds.outside(typed).into()),
            _ => {}
        }
        let (mut spelt, judged) = (self.cwd.clone(), if reads { real } else { link });
        extend_lexically(&mut spelt, Path::new(typed));
        let path = match typed {
            // SFTP followed the links from the home folder, and /proc/self/cwd leads elsewhere after a `cd`.
            _ if self.cwd != self.remote.home && spelt != judged => judged.to_string_lossy().into(),
            // Some programs take `@file`, `host:file` or `name=value` for more than a path.
            _ if !typed.starts_with('/') && typed.contains(['@', ':', '=', '+']) => format!("./{typed}"),
            _ => typed.to_string(),
        };
        // zcat, for one, goes on to try a missing name with `.gz` after it.
        Ok(if reads && found.is_err() { path + "/" } else { path })
    }

    async fn folder(&self, folder: Option<&Arg>) -> Result<PathBuf, Ending> {
        let Some(arg) = folder else { return Ok(self.remote.home.clone()) };
        let typed = match arg.word.glob {
            Some(_) => self.words(arg, &[]).await?.remove(0).into(),
            None if arg.word.home => in_home(&self.remote.home, &arg.word.text),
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
        Ok(self.bounds.get_or_try_init(|| self.remote.bounds(self.permit.role())).await?)
    }

    async fn exec(&self, line: String, takes_input: bool) -> Result<u8, Ending> {
        let (caller, mut status) = (self.caller, None);
        let (channel, _turn) = caller.in_time(self.remote.session()).await?;
        let (mut from, to) = channel.split();
        to.exec(false, line).await.map_err(Ending::not_started)?;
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
                    ChannelMsg::Data { data } => caller.output(Stream::Stdout, &data).await,
                    ChannelMsg::ExtendedData { data, .. } => caller.output(Stream::Stderr, &data).await,
                    ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status as u8),
                    ChannelMsg::ExitSignal { .. } => status = Some(255),
                    _ => {}
                }
            }
            status.ok_or_else(|| Ending::new(Outcome::Unknown, "the session ended with no exit status"))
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
