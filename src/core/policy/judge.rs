//! The text phase of judging. Only [`judge`] makes a [`Permit`], and nothing runs without one.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::file::{self, FileOp};
use super::matcher::{Match, match_words};
use super::prefix::{self, Prefix};
use super::role::file_name;
use super::{
    Arg, Builtin, Class, Confine, Needs, PROGRAM_FOLDERS, PathUse, Prints, Role, Spared, Template,
    hints,
};
use crate::core::line::{self, Command, Pipeline, Refusal, Script, Streams, Word};

/// Proof that every command of a line matched a template of a role.
#[derive(Debug)]
pub struct Permit {
    role: Arc<Role>,
    script: Script<Step>,
}

/// One matched command.
#[derive(Debug)]
pub struct Step {
    /// The words as typed, prefixes included.
    pub argv: Vec<String>,
    pub prefix: Prefix,
    pub streams: Streams,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Run(Run),
    Builtin(Builtin),
    /// It is alone in its line.
    File(FileOp),
}

#[derive(Debug)]
pub struct Run {
    pub template: Arc<Template>,
    /// The program as typed, and as the template names it. On the server they must be one file.
    pub typed: String,
    pub program: String,
    pub args: Vec<Arg>,
    /// Which of `args` are the template's `insert`.
    inserted: Range<usize>,
    /// What the program will do with the current folder.
    pub cwd: Option<PathUse>,
    pub needs: Needs,
    /// It will read standard input, having no file to read in its place.
    pub reads_stdin: bool,
    /// The templates of the commands that it starts, as find's `-exec` does.
    pub inner: Vec<String>,
    pub follow_links: bool,
    /// It will open only some files of its trees.
    pub selects: bool,
}

/// Judges a whole line before any of it starts. Paths are judged later, on the server.
pub fn judge(role: &Arc<Role>, line: &str) -> Result<Permit, Refusal> {
    let script = line::parse(line)?;
    let is_alone = script.commands().count() == 1;
    let script = script.try_map(|pipeline| {
        let mut commands = Vec::new();
        for command in pipeline.commands {
            let mut step = match command.words[0].text.as_str() {
                file::PROGRAM => judge_file(role, command, is_alone)?,
                _ => judge_command(role, command)?,
            };
            if !commands.is_empty() || step.streams.input.is_some() {
                give_input(&mut step)?;
            }
            commands.push(step);
        }
        Ok(Pipeline { commands })
    })?;
    Ok(Permit {
        role: role.clone(),
        script,
    })
}

/// For a command that has a `|` or a `<` before it.
fn give_input(step: &mut Step) -> Result<(), Refusal> {
    let Action::Run(run) = &mut step.action else {
        return Ok(());
    };
    if !run.template.stdin {
        let key = if run.template.is_of_pack() {
            ""
        } else {
            "; the operator can allow that with stdin = true"
        };
        return Err(Refusal::new(
            &run.typed,
            format!("its template does not take standard input{key}"),
        )
        .hint(format!("{}, with no | or < before it", run.template.run)));
    }

    // Given input, it reads that in place of the current folder.
    run.cwd = None;
    Ok(())
}

fn judge_file(
    role: &Role,
    Command { words, streams }: Command,
    is_alone: bool,
) -> Result<Step, Refusal> {
    let argv: Vec<_> = words.into_iter().map(|word| word.text).collect();
    let op = FileOp::parse(&argv[1..].iter().map(String::as_str).collect::<Vec<_>>());
    let op = op
        .filter(|_| is_alone && streams == Streams::default())
        .ok_or_else(hints::not_a_command)?;
    if op.path_use() == PathUse::Write && role.write.is_empty() {
        return Err(
            Refusal::new(op.path, "this role has no `write` roots").hint("an operator can add one")
        );
    }
    check_arg(
        role,
        &Arg::path(Word::literal(&op.path), op.path_use()),
        &op.spared(),
    )?;
    Ok(Step {
        argv,
        prefix: Prefix::default(),
        streams,
        action: Action::File(op),
    })
}

fn judge_command(role: &Role, Command { words, streams }: Command) -> Result<Step, Refusal> {
    let (prefix, command) = prefix::split(&words)?;
    let (name, rest) = (command[0].text.as_str(), &command[1..]);
    let may_be_builtin =
        Builtin::is_name(name) && (!prefix.sudo || (role.sudo_reads && name != "cd"));
    let action = match best_match(role, prefix.sudo, name, rest) {
        Some((template, found)) => Action::Run(build_run(role, template, name, found)?),
        None if may_be_builtin => Action::Builtin(Builtin::parse(name, rest)?),
        None => return Err(hints::explain(role, prefix.sudo, name, rest)),
    };
    if let Some(input) = &streams.input {
        check_arg(
            role,
            &Arg::path(input.clone(), PathUse::Read),
            &action.spared_for_input(),
        )?;
    }
    Ok(Step {
        argv: words.iter().map(|word| word.text.clone()).collect(),
        prefix,
        streams,
        action,
    })
}

/// The matching template of the highest class, and one that asks for approval before one that does not.
pub(super) fn best_match<'r>(
    role: &'r Role,
    sudo: bool,
    name: &'r str,
    words: &[Word],
) -> Option<(&'r Arc<Template>, Match)> {
    candidates(role, sudo, name)
        .filter_map(|template| Some((template, match_words(template, words, role).ok()?)))
        .min_by_key(|(template, _)| std::cmp::Reverse((template.class, template.approval)))
}

pub(super) fn candidates<'r>(
    role: &'r Role,
    sudo: bool,
    name: &'r str,
) -> impl Iterator<Item = &'r Arc<Template>> {
    role.templates_for(file_name(name)).filter(move |template| {
        let as_root = sudo && role.sudo_reads && template.class == Class::Read;
        (template.sudo == sudo || as_root) && program_for(template, name).is_some()
    })
}

fn program_for<'t>(template: &'t Template, typed: &str) -> Option<&'t String> {
    let in_system_folder = |path: &str| {
        path.rsplit_once('/')
            .is_none_or(|(folder, _)| PROGRAM_FOLDERS.contains(&folder))
    };
    template.programs.iter().find(|program| {
        *program == typed
            || (file_name(program) == file_name(typed)
                && in_system_folder(program)
                && in_system_folder(typed))
    })
}

fn build_run(
    role: &Role,
    template: &Arc<Template>,
    typed: &str,
    found: Match,
) -> Result<Run, Refusal> {
    let Match {
        mut args,
        inner,
        insert_at,
        path_operands,
        selects,
    } = found;
    let has_path = |wanted| match wanted {
        PathUse::Repository => args.iter().any(|arg| arg.path == Some(wanted)),
        _ => !path_operands.is_empty(),
    };
    let mut cwd = template.cwd.filter(|&wanted| !has_path(wanted));
    let reads_stdin = template.stdin
        && (template.raw
            || args
                .iter()
                .any(|arg| arg.path.is_some() && &arg.word.text[arg.path_at..] == "-")
            || (cwd.is_none()
                && path_operands
                    .iter()
                    .all(|&at| args[at].path == Some(PathUse::Write))));
    let mut needs = role.added_needs.with(template);
    let mut follow_links = template.follow_links;
    let mut started = Vec::new();
    for range in inner {
        let words: Vec<_> = args[range].iter().map(|arg| arg.word.clone()).collect();
        let (name, reads_content) = judge_inner(role, &words, &mut needs)?;
        started.push(name);
        if reads_content {
            // It opens whatever was found, links too.
            follow_links = true;
            let looks = args.iter_mut().map(|arg| &mut arg.path).chain([&mut cwd]);
            looks
                .filter(|path| **path == Some(PathUse::Look))
                .for_each(|path| *path = Some(PathUse::Tree));
        }
    }
    // git quotes a `~/` and leaves it to its server program.
    for arg in &mut args {
        if template.raw && arg.path.is_some() {
            arg.word = arg.word.with_home_in_force();
        }
    }
    for arg in &args {
        check_arg(role, arg, &template.spared)?;
        if let Some(prints @ (Prints::Git | Prints::Blame)) = template.prints {
            check_object_name(role, &arg.word.text, prints)?;
        }
    }
    args.splice(
        insert_at..insert_at,
        template
            .insert
            .iter()
            .map(|text| Arg::new(Word::literal(text))),
    );
    let program = program_for(template, typed)
        .map_or(typed, String::as_str)
        .into();
    Ok(Run {
        template: template.clone(),
        typed: typed.into(),
        program,
        args,
        inserted: insert_at..insert_at + template.insert.len(),
        cwd,
        needs,
        reads_stdin,
        inner: started,
        follow_links,
        selects,
    })
}

/// Judges the command of an `-exec`, which runs in the outer command's sandbox. Gives its template, and whether it reads content.
fn judge_inner(role: &Role, words: &[Word], needs: &mut Needs) -> Result<(String, bool), Refusal> {
    let (name, rest) = (words[0].text.as_str(), &words[1..]);
    let (template, found) = best_match(role, false, name, rest)
        .ok_or_else(|| hints::explain(role, false, name, rest))?;
    let own_needs = role.added_needs.with(template);
    let plain_read = template.class == Class::Read
        && template.confine == Confine::Full
        && !(template.approval
            || template.raw
            || own_needs.reaches_out()
            || template.takes_script())
        && template.credentials.is_empty()
        && (template.insert.is_empty() && template.env.is_empty() && found.inner.is_empty());
    let found_files_only = found.args.iter().all(|arg| match arg.path {
        Some(path_use) => arg.word.text == "{}" && path_use != PathUse::Repository,
        None => !arg.word.text.contains("{}"),
    });
    if !plain_read || !found_files_only {
        return Err(Refusal::new(
            name,
            "only a plain read of the found files, written {}, can be started this way",
        )
        .hint("-exec ls -l {} +, -exec grep -l WORD {} +, or list the files and then name them"));
    }
    needs.programs.push(name.into());
    needs.programs.extend_from_slice(&own_needs.programs);
    needs.read.extend_from_slice(&own_needs.read);
    Ok((
        template.name.clone(),
        found
            .args
            .iter()
            .any(|arg| matches!(arg.path, Some(PathUse::Read | PathUse::Tree))),
    ))
}

/// What can be said of an argument from its text alone.
fn check_arg(role: &Role, arg: &Arg, spared: &Spared) -> Result<(), Refusal> {
    let word = &arg.word;
    if word.has_run_time_value() || (word.starts_at_home() && arg.path.is_none()) {
        return Err(Refusal::new(
            &word.text,
            "$? is expanded only for echo and test, and ~ only in a path",
        )
        .hint("put the word in single quotes if it is meant as text"));
    }
    let path = Path::new(&word.text[arg.path_at..]);
    let opens = matches!(
        arg.path,
        Some(PathUse::Read | PathUse::Tree | PathUse::Write)
    );
    match (opens && !word.text.contains(".."))
        .then(|| role.deny.covering(path, spared))
        .flatten()
    {
        Some(pattern) => Err(hints::denied(&word.text, pattern)),
        None => Ok(()),
    }
}

/// `HEAD:PATH`, and `blame PATH`, print a file with nothing around it to say which.
fn check_object_name(role: &Role, word: &str, prints: Prints) -> Result<(), Refusal> {
    let path = match word.rsplit_once(':') {
        Some((_, path)) => path,
        None if prints == Prints::Blame => word,
        None => return Ok(()),
    };
    match role.deny.covering(Path::new(path), &Spared::NOTHING) {
        Some(pattern) => {
            Err(hints::denied(word, pattern).hint("git diff or git log -p, which hide its values"))
        }
        None => Ok(()),
    }
}

impl Action {
    /// For the file of a `<`. A writer gets it as it is, and so gets no env file.
    pub fn spared_for_input(&self) -> Spared {
        match self {
            Action::Run(run) if run.template.class > Class::Read => Spared::NOTHING,
            _ => Spared::ENV_FILES,
        }
    }
}

impl Permit {
    pub fn role(&self) -> &Arc<Role> {
        &self.role
    }

    pub fn script(&self) -> &Script<Step> {
        &self.script
    }

    pub fn class(&self) -> Class {
        self.script
            .commands()
            .map(Step::class)
            .max()
            .unwrap_or(Class::Admin)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.script.commands().filter_map(Step::run)
    }

    pub fn needs_root(&self) -> bool {
        self.script.commands().any(|step| step.prefix.sudo)
    }

    /// Whether some command will read the caller's own standard input.
    pub fn takes_input(&self) -> bool {
        let mut firsts = self
            .script
            .pipelines()
            .map(|pipeline| &pipeline.commands[0]);
        firsts.any(|step| {
            step.streams.input.is_none() && step.run().is_some_and(|run| run.reads_stdin)
        }) || self.file().is_some_and(|op| op.class() == Class::Write)
    }

    /// Whether the line is one command that speaks a protocol with its caller.
    pub fn is_raw(&self) -> bool {
        self.script.commands().count() == 1
            && self.takes_input()
            && self.runs().any(|run| run.template.raw)
    }

    pub fn file(&self) -> Option<&FileOp> {
        self.script.commands().find_map(|step| {
            if let Action::File(op) = &step.action {
                Some(op)
            } else {
                None
            }
        })
    }

    pub fn timeout(&self) -> Duration {
        let default = self.role.limits.timeout;
        self.runs()
            .map(|run| run.template.timeout.unwrap_or(default))
            .max()
            .unwrap_or(default)
    }

    /// Each command's template, in order.
    pub fn templates(&self) -> Vec<String> {
        self.script
            .commands()
            .map(|step| step.template().into())
            .collect()
    }

    pub fn argv(&self) -> Vec<Vec<String>> {
        self.script
            .commands()
            .map(|step| step.argv.clone())
            .collect()
    }
}

impl Run {
    /// Whether it is a writer that reads a whole tree, as `cp -r` and `tar -c` do.
    pub fn copies_a_tree(&self) -> bool {
        let mut uses = self.args.iter().map(|arg| arg.path).chain([self.cwd]);
        self.template.class > Class::Read && uses.any(|path_use| path_use == Some(PathUse::Tree))
    }

    /// The arguments, with the template's `insert` as this server's program can take it.
    pub fn args_for(&self, is_busybox: bool) -> Cow<'_, [Arg]> {
        match &self.template.insert_for_busybox {
            Some(words) if is_busybox => {
                let mut args = self.args.clone();
                args.splice(
                    self.inserted.clone(),
                    words.iter().map(|text| Arg::new(Word::literal(text))),
                );
                args.into()
            }
            _ => (&self.args[..]).into(),
        }
    }
}

impl Pipeline<Step> {
    /// Whether the output of the command at `position` may end up in a file.
    pub fn feeds_a_writer(&self, position: usize) -> bool {
        self.commands[position + 1..]
            .iter()
            .filter_map(Step::run)
            .any(|run| run.template.class > Class::Read)
    }

    /// Whether the line ends with this, if it runs.
    pub fn exits(&self) -> bool {
        matches!(
            &self.commands[..],
            [Step {
                action: Action::Builtin(Builtin::Exit(_)),
                ..
            }]
        )
    }
}

impl Step {
    pub fn run(&self) -> Option<&Run> {
        if let Action::Run(run) = &self.action {
            Some(run)
        } else {
            None
        }
    }

    pub fn template(&self) -> &str {
        match &self.action {
            Action::Run(run) => &run.template.name,
            Action::Builtin(_) => "builtin",
            Action::File(op) => op.template(),
        }
    }

    pub fn class(&self) -> Class {
        match &self.action {
            _ if self.prefix.sudo => Class::Admin,
            Action::Run(run) => run.template.class,
            Action::Builtin(_) => Class::Read,
            Action::File(op) => op.class(),
        }
    }
}
