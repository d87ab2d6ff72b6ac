//! The commands that the gate answers itself, in every role.

use super::{Arg, PathUse};
use crate::core::line::{Refusal, Word};

pub const NAMES: &str = "cd echo exit pwd true false test [ command which";

#[derive(Debug, Clone)]
pub enum Builtin {
    /// Without a folder it goes home.
    Cd(Option<Arg>),
    Echo(Vec<Arg>),
    /// Without a status, it has that of the command before.
    Exit(Option<u8>),
    Pwd,
    Status(u8),
    Test {
        negated: bool,
        test: Test,
    },
    /// `command -v` and `which`. Only the first knows the built-in names.
    Locate {
        names: Vec<String>,
        knows_builtins: bool,
    },
}

#[derive(Debug, Clone)]
pub enum Test {
    /// The letter of `-f`, `-d` and so on, and the path.
    File(char, Arg),
    NotEmpty(Word),
    Compare(Word, String, Word),
}

impl Builtin {
    pub fn is_name(name: &str) -> bool {
        NAMES.split(' ').any(|builtin| builtin == name)
    }

    /// Whether `echo` prints a word as it stands if its path is refused. `~` needs no root, and `[ok]` or `why?` is
    /// only text in a folder whose names may not be seen.
    pub fn echoes_as_text(word: &Word) -> bool {
        word.glob().is_none() || !word.text.contains(['*', '/'])
    }

    pub(super) fn parse(name: &str, words: &[Word]) -> Result<Builtin, Refusal> {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let wrong = |form: &str| {
            Refusal::new(
                [&[name], &texts[..]].concat().join(" "),
                format!("the built-in {name} does not take this form"),
            )
            .hint(form)
        };
        let look = |word: &Word| Arg::path(word.clone(), PathUse::Look);
        let locate = |names: &[&str], knows_builtins| {
            let plain = !names.is_empty()
                && names
                    .iter()
                    .all(|name| !name.starts_with('-') && !name.contains('/'));
            plain.then(|| Builtin::Locate {
                names: names.iter().map(|&name| name.into()).collect(),
                knows_builtins,
            })
        };
        match (name, &texts[..]) {
            ("cd", []) => Ok(Builtin::Cd(None)),
            ("cd", [folder]) if !folder.is_empty() && !folder.starts_with('-') => {
                Ok(Builtin::Cd(Some(look(&words[0]))))
            }
            ("cd", _) => Err(wrong("cd FOLDER")),
            ("exit", [] | ["$?"]) => Ok(Builtin::Exit(None)),
            ("exit", [status]) => status
                .parse()
                .map(|status| Builtin::Exit(Some(status)))
                .map_err(|_| wrong("exit 0")),
            ("echo", _) => {
                let is_path = |word: &Word| word.starts_at_home() || word.glob().is_some();
                let arg = |word: &Word| {
                    if is_path(word) {
                        Arg {
                            in_list: true,
                            ..look(word)
                        }
                    } else {
                        Arg::new(word.clone())
                    }
                };
                Ok(Builtin::Echo(words.iter().map(arg).collect()))
            }
            ("pwd", []) => Ok(Builtin::Pwd),
            ("true" | "false", _) => Ok(Builtin::Status(u8::from(name == "false"))),
            ("command", ["-v", names @ ..]) => {
                locate(names, true).ok_or_else(|| wrong("command -v NAME"))
            }
            ("command", _) => Err(wrong("command -v NAME, or the command by itself")),
            ("which", names) => locate(names, false).ok_or_else(|| wrong("which NAME")),
            ("[", [.., "]"]) => {
                parse_test(&words[..words.len() - 1]).ok_or_else(|| wrong(TEST_FORMS))
            }
            ("test", _) => parse_test(words).ok_or_else(|| wrong(TEST_FORMS)),
            ("[", _) => Err(wrong(TEST_FORMS)),
            _ => Err(wrong(name)),
        }
    }
}

const TEST_FORMS: &str = "[ -f PATH ] (or -e -d -r -w -x -s -L -S -p -b -c), [ A = B ], [ $? -eq 0 ], joined by && or ||";

fn parse_test(words: &[Word]) -> Option<Builtin> {
    let comparisons = ["=", "==", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
    let (negated, test) = match words {
        [left, operator, right] if comparisons.contains(&operator.text.as_str()) => (
            false,
            Test::Compare(left.clone(), operator.text.clone(), right.clone()),
        ),
        [word] => (false, Test::NotEmpty(word.clone())),
        [not, rest @ ..] if not.text == "!" && rest.len() <= 3 => {
            let Builtin::Test { negated, test } = parse_test(rest)? else {
                return None;
            };
            (!negated, test)
        }
        [flag, word] => match flag.text.strip_prefix('-')?.parse().ok()? {
            letter @ ('z' | 'n') => (letter == 'z', Test::NotEmpty(word.clone())),
            letter if "efdrwxsLhSpbc".contains(letter) && !word.has_run_time_value() => (
                false,
                Test::File(letter, Arg::path(word.clone(), PathUse::Look)),
            ),
            _ => return None,
        },
        _ => return None,
    };
    Some(Builtin::Test { negated, test })
}
