//! `cd`, `echo`, `test` and their kin, with the results that bash gives.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use nix::fcntl::AtFlags;
use nix::unistd::{AccessFlags, faccessat};

use super::paths::locate;
use super::program;
use super::script::Shell;
use crate::core::policy::{Arg, Builtin, Test, extend_lexically, in_home};
use crate::core::wire::Ending;
use crate::os;

/// What a command that needed no process has to show.
#[derive(Default)]
pub struct Printed {
    pub status: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Printed {
    pub fn error(status: u8, message: String) -> Self {
        Printed {
            status,
            stdout: Vec::new(),
            stderr: format!("corvid-gate: {message}\n").into(),
        }
    }

    pub fn failure(subject: &str, error: &io::Error) -> Self {
        let reason = error.raw_os_error().map_or_else(
            || error.to_string(),
            |code| nix::Error::from_raw(code).desc().into(),
        );
        Printed::error(1, format!("{subject}: {reason}"))
    }

    fn status(status: u8) -> Self {
        Printed {
            status,
            ..Printed::default()
        }
    }

    fn text(stdout: Vec<u8>) -> Self {
        Printed {
            stdout,
            ..Printed::default()
        }
    }
}

impl Shell<'_> {
    /// In a pipeline, `cd` is not alone and moves nothing.
    pub(super) fn builtin(&mut self, builtin: &Builtin, is_alone: bool) -> Result<Printed, Ending> {
        Ok(match builtin {
            Builtin::Status(status) => Printed::status(*status),
            Builtin::Exit(status) => Printed::status(status.unwrap_or(self.status)),
            Builtin::Pwd => {
                Printed::text([self.logical_cwd.as_os_str().as_encoded_bytes(), b"\n"].concat())
            }
            Builtin::Cd(folder) => self.cd(folder.as_ref(), is_alone)?,
            Builtin::Echo(args) => {
                let as_text = |arg: &Arg| {
                    Builtin::echoes_as_text(&arg.word).then(|| vec![self.spelt(&arg.word, 0)])
                };
                let words = args.iter().map(|arg| {
                    self.words(arg)
                        .or_else(|refusal| as_text(arg).ok_or(refusal))
                });
                let words = words.collect::<Result<Vec<_>, _>>()?;
                Printed::text(echo(
                    words
                        .into_iter()
                        .flatten()
                        .map(OsString::into_vec)
                        .collect(),
                ))
            }
            Builtin::Test { negated, test } => match self.test(test)? {
                Ok(holds) => Printed::status(u8::from(holds == *negated)),
                Err(word) => {
                    Printed::error(2, format!("test: {word}: integer expression expected"))
                }
            },
            Builtin::Locate {
                names,
                knows_builtins,
            } => {
                let place = |name: &String| match *knows_builtins
                    && Builtin::is_name(name)
                    && name != "which"
                {
                    true => Some(format!("{name}\n")),
                    false => program::find(name)
                        .ok()?
                        .map(|program| format!("{}\n", program.path.display())),
                };
                let found: Vec<_> = names.iter().filter_map(place).collect();
                let enough = if *knows_builtins { 1 } else { names.len() };
                Printed {
                    status: u8::from(found.len() < enough),
                    ..Printed::text(found.concat().into())
                }
            }
        })
    }

    fn cd(&mut self, folder: Option<&Arg>, is_alone: bool) -> Result<Printed, Ending> {
        let account = &self.gate.account;
        let typed: PathBuf = match folder {
            None => account.home.clone(),
            Some(arg) if arg.word.glob().is_some() => self.words(arg)?.remove(0).into(),
            Some(arg) if arg.word.starts_at_home() => in_home(&account.home, &arg.word.text),
            Some(arg) => (&arg.word.text).into(),
        };
        let mut logical = self.logical_cwd.clone();
        extend_lexically(&mut logical, &typed);
        let real = locate(None, &logical).1;
        if !(self.roots().may_enter(&real) || logical == account.home) {
            return Err(self.roots().outside(&typed.to_string_lossy()).into());
        }
        // `missing/..` fails in a shell too. The final `.` asks for a folder that may be entered.
        let before_dots = typed
            .ancestors()
            .filter(|part| part.ends_with(".."))
            .last()
            .and_then(Path::parent);
        let passable = before_dots
            .map(|part| {
                os::open_path(
                    None,
                    &self.logical_cwd.join(part).join("."),
                    os::Links::Follow,
                )
            })
            .transpose();
        match passable.and_then(|_| os::open_path(None, &logical.join("."), os::Links::Follow)) {
            Ok(opened) if is_alone => (self.cwd, self.logical_cwd) = (opened, logical),
            Ok(_) => {}
            Err(error) => {
                return Ok(Printed::failure(
                    &format!("cd: {}", typed.display()),
                    &error,
                ));
            }
        }
        Ok(Printed::default())
    }

    /// The inner error is the word that should have been a number.
    fn test(&self, test: &Test) -> Result<Result<bool, String>, Ending> {
        let (left, operator, right) = match test {
            Test::NotEmpty(word) => return Ok(Ok(!word.text.is_empty())),
            Test::File(letter, arg) => {
                return Ok(Ok(self.test_file(*letter, Path::new(&self.words(arg)?[0]))));
            }
            Test::Compare(left, operator, right) => (
                crate::core::eval::text_of(left, self.status),
                operator,
                crate::core::eval::text_of(right, self.status),
            ),
        };
        let number = |word: &String| word.trim().parse::<i64>().map_err(|_| word.clone());
        Ok(match operator.as_str() {
            "=" | "==" => Ok(left == right),
            "!=" => Ok(left != right),
            _ => number(&left)
                .and_then(|left| Ok(left.cmp(&number(&right)?)))
                .map(|order| match operator.as_str() {
                    "-eq" => order.is_eq(),
                    "-ne" => order.is_ne(),
                    "-lt" => order.is_lt(),
                    "-le" => order.is_le(),
                    "-gt" => order.is_gt(),
                    _ => order.is_ge(),
                }),
        })
    }

    fn test_file(&self, letter: char, path: &Path) -> bool {
        let may = |access| faccessat(&self.cwd, path, access, AtFlags::AT_EACCESS).is_ok();
        let links = if "Lh".contains(letter) {
            os::Links::Keep
        } else {
            os::Links::Follow
        };
        let opened = os::open_path(Some(&self.cwd), path, links);
        let found = match opened.and_then(|file| file.metadata()) {
            Ok(found) => found,
            Err(error) => {
                if error.kind() == io::ErrorKind::PermissionDenied {
                    let account = &self.gate.account.name;
                    self.notice(format!(
                        "test may be wrong: the account {account} cannot see {}",
                        path.display()
                    ));
                }
                return false;
            }
        };

        match letter {
            'f' => found.is_file(),
            'd' => found.is_dir(),
            'L' | 'h' => found.is_symlink(),
            'S' => found.file_type().is_socket(),
            'p' => found.file_type().is_fifo(),
            'b' => found.file_type().is_block_device(),
            'c' => found.file_type().is_char_device(),
            's' => found.len() > 0,
            'r' => may(AccessFlags::R_OK),
            'w' => may(AccessFlags::W_OK),
            'x' => may(AccessFlags::X_OK),
            _ => true,
        }
    }
}

fn echo(words: Vec<Vec<u8>>) -> Vec<u8> {
    let is_flags = |word: &&Vec<u8>| {
        word.len() > 1 && word[0] == b'-' && word[1..].iter().all(|flag| b"neE".contains(flag))
    };
    let (flags, words) = words.split_at(words.iter().take_while(is_flags).count());
    let (flags, text) = (flags.concat(), words.join(&b' '));
    let newline = (!flags.contains(&b'n')).then_some(b'\n');
    if flags.iter().rfind(|flag| b"eE".contains(flag)) != Some(&b'e') {
        return text.into_iter().chain(newline).collect();
    }
    let (mut printed, mut rest) = (Vec::new(), &text[..]);
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        let Some((&code, after)) = rest.split_first().filter(|_| byte == b'\\') else {
            printed.push(byte);
            continue;
        };
        let (radix, most) = [
            (b'0', (8, 3)),
            (b'x', (16, 2)),
            (b'u', (16, 4)),
            (b'U', (16, 8)),
        ]
        .into_iter()
        .find_map(|(letter, form)| (letter == code).then_some(form))
        .unwrap_or((10, 0));
        let digits: Vec<_> = after
            .iter()
            .take(most)
            .map_while(|&digit| char::from(digit).to_digit(radix))
            .collect();
        let value = digits.iter().fold(0, |value, digit| value * radix + digit);
        rest = &after[digits.len()..];
        match (
            code,
            b"abeEfnrtv\\".iter().position(|&letter| letter == code),
        ) {
            (b'c', _) => return printed,
            (_, Some(at)) => printed.push(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\"[at]),
            (b'u' | b'U', _) if !digits.is_empty() => printed.extend(
                char::from_u32(value)
                    .map(String::from)
                    .unwrap_or_default()
                    .bytes(),
            ),
            _ if code == b'0' || !digits.is_empty() => printed.push(value as u8),
            _ => printed.extend([b'\\', code]),
        }
    }
    printed.into_iter().chain(newline).collect()
}
