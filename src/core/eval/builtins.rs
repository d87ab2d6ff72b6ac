//! `cd`, `echo`, `test` and their kin, with the results that bash gives.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::backend::{Backend, Printed};
use super::echo::echo;
use super::state::State;
use crate::core::line::{Refusal, Word};
use crate::core::policy::server::Server;
use crate::core::policy::{Arg, Builtin, Spared, Step, Test, extend_lexically, in_home};
use crate::core::wire::Ending;

/// Answers the built-in of one step.
pub(super) struct Builtins<'a, 'b, B: Backend<'a>> {
    pub backend: &'b B,
    pub state: &'b State<'a, B::Folder>,
    pub step: &'b Step,
}

/// Where a `cd` leads.
pub(super) struct Move<F> {
    pub folder: F,
    pub name: PathBuf,
}

impl<'a, B: Backend<'a>> Builtins<'a, '_, B> {
    /// A `cd` that succeeds sets `moved`.
    pub async fn answer(
        &self,
        builtin: &Builtin,
        moved: &mut Option<Move<B::Folder>>,
    ) -> Result<Printed, Ending> {
        match builtin {
            Builtin::Status(status) => Ok(Printed::status(*status)),
            Builtin::Exit(status) => Ok(Printed::status(status.unwrap_or(self.state.status))),
            Builtin::Pwd => Ok(Printed::text(line_of(&self.state.folder_name))),
            Builtin::Cd(folder) => self.cd(folder.as_ref(), moved).await,
            Builtin::Echo(args) => self.echo(args).await,
            Builtin::Test { negated, test } => self.test(test, *negated).await,
            Builtin::Locate {
                names,
                knows_builtins,
            } => self.locate(names, *knows_builtins).await,
        }
    }

    async fn cd(
        &self,
        folder: Option<&Arg>,
        moved: &mut Option<Move<B::Folder>>,
    ) -> Result<Printed, Ending> {
        let server = self.backend.server(self.step);
        let typed: PathBuf = match folder {
            None => server.home().into(),
            Some(arg) if arg.word.glob().is_some() => self.words(arg).await?.remove(0).into(),
            Some(arg) => self.spelt(&arg.word).into(),
        };
        let mut name = self.state.folder_name.clone();
        extend_lexically(&mut name, &typed);

        if !self.may_enter(&name).await? {
            let bounds = self.backend.bounds().await?;
            return Err(bounds.outside(&typed.to_string_lossy()).into());
        }

        let passed = self.passed_folder(&typed).await?;
        match self.enter(passed.as_deref(), &name).await {
            Ok(folder) => {
                *moved = Some(Move { folder, name });
                Ok(Printed::default())
            }
            Err(error) => Ok(Printed::failure(
                B::SPEAKER,
                &format!("cd: {}", typed.display()),
                &error,
            )),
        }
    }

    async fn may_enter(&self, folder: &Path) -> Result<bool, Ending> {
        let server = self.backend.server(self.step);
        let bounds = self.backend.bounds().await?;
        let found = server.find(&[folder.into()]).await.remove(0);
        Ok(folder == server.home() || bounds.may_enter(&found.real))
    }

    /// The folder before the first `..`, since `missing/..` fails in a shell. None if it is outside
    /// the roots, where whether it exists is not the caller's to learn.
    async fn passed_folder(&self, typed: &Path) -> Result<Option<PathBuf>, Ending> {
        let first_dots = typed.ancestors().filter(|part| part.ends_with("..")).last();
        let Some(passed) = first_dots.and_then(Path::parent) else {
            return Ok(None);
        };

        let passed = self.state.folder_name.join(passed);
        if !self.may_enter(&passed).await? {
            return Ok(None);
        }
        Ok(Some(passed))
    }

    async fn enter(&self, passed: Option<&Path>, name: &Path) -> io::Result<B::Folder> {
        if let Some(passed) = passed {
            self.backend.enter(self.step, passed).await?;
        }
        self.backend.enter(self.step, name).await
    }

    async fn echo(&self, args: &[Arg]) -> Result<Printed, Ending> {
        let mut words = Vec::new();
        for arg in args {
            match self.words(arg).await {
                Ok(expanded) => words.extend(expanded),
                Err(_) if Builtin::echoes_as_text(&arg.word) => words.push(self.spelt(&arg.word)),
                Err(ending) => return Err(ending),
            }
        }

        let words: Vec<_> = words.into_iter().map(OsString::into_vec).collect();
        Ok(Printed::text(echo(&words)))
    }

    async fn test(&self, test: &Test, is_negated: bool) -> Result<Printed, Ending> {
        let holds = match test {
            Test::NotEmpty(word) => !word.text.is_empty(),
            Test::File(letter, arg) => {
                let path = self.words(arg).await?.remove(0);
                self.backend
                    .test_file(self.state, self.step, *letter, Path::new(&path))
                    .await?
            }
            Test::Compare(left, operator, right) => {
                let left = self.state.text_of(left);
                let right = self.state.text_of(right);
                match compare(&left, operator, &right) {
                    Ok(holds) => holds,
                    Err(NotANumber(word)) => {
                        let message = format!("test: {word}: integer expression expected");
                        return Ok(Printed::complaint(B::SPEAKER, 2, &message));
                    }
                }
            }
        };
        Ok(Printed::status(u8::from(holds == is_negated)))
    }

    /// `command -v` knows the built-ins, and succeeds if it finds any name. `which` must find all.
    async fn locate(&self, names: &[String], knows_builtins: bool) -> Result<Printed, Ending> {
        let mut lines = Vec::new();
        for name in names {
            if knows_builtins && Builtin::is_name(name) && name != "which" {
                lines.push(line_of(Path::new(name)));
            } else if let Some(path) = self.backend.find_program(self.step, name).await? {
                lines.push(line_of(&path));
            }
        }

        let enough = if knows_builtins { 1 } else { names.len() };
        Ok(Printed {
            status: u8::from(lines.len() < enough),
            ..Printed::text(lines.concat())
        })
    }

    /// The words that an argument stands for, of which there is at least one. Each path is judged.
    async fn words(&self, arg: &Arg) -> Result<Vec<OsString>, Ending> {
        let Some(path_use) = arg.path_use() else {
            return Ok(vec![self.state.text_of(&arg.word).into()]);
        };

        let server = self.backend.server(self.step);
        let bounds = self.backend.bounds().await?;
        let paths = self.state.paths_of(arg, bounds, &server).await?;
        let may_withhold = paths.len() > 1 && self.backend.confines(path_use);

        let full: Vec<_> = paths
            .iter()
            .map(|path| self.state.folder.as_ref().join(path))
            .collect();

        for (path, mut found) in paths.iter().zip(server.find(&full).await) {
            // `.` has no last name. It must not be judged by the name that the backend has for the
            // current folder, which may be a link that the role can look at.
            if Path::new(path).file_name().is_none() {
                found.link.clone_from(&found.real);
            }

            let typed = path.to_string_lossy();
            let spared = Spared::NOTHING;
            match bounds
                .check(&server, &typed, path_use, &spared, &found)
                .await
            {
                Ok(_) => {}
                Err(Refusal { word, reason, .. }) if may_withhold => {
                    self.state.notices.add(format!("withheld {word}: {reason}"));
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(paths)
    }

    /// The word with `~` and `$?` filled in, and any wildcard left as it is.
    fn spelt(&self, word: &Word) -> OsString {
        let text = self.state.text_of(word);
        if word.starts_at_home() {
            return in_home(self.backend.server(self.step).home(), &text).into();
        }
        text.into()
    }
}

struct NotANumber(String);

fn compare(left: &str, operator: &str, right: &str) -> Result<bool, NotANumber> {
    match operator {
        "=" | "==" => return Ok(left == right),
        "!=" => return Ok(left != right),
        _ => {}
    }

    let number = |word: &str| {
        word.trim()
            .parse::<i64>()
            .map_err(|_| NotANumber(word.into()))
    };
    let order = number(left)?.cmp(&number(right)?);
    Ok(match operator {
        "-eq" => order.is_eq(),
        "-ne" => order.is_ne(),
        "-lt" => order.is_lt(),
        "-le" => order.is_le(),
        "-gt" => order.is_gt(),
        _ => order.is_ge(),
    })
}

fn line_of(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_encoded_bytes(), b"\n"].concat()
}
