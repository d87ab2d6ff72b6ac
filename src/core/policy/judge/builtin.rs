//! The commands that the gate answers itself, in every role.

use super::arg::Arg;
use crate::core::line::{Refusal, Word};
use crate::core::policy::PathUse;

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "cd",
    "echo",
    "exit",
    "pwd",
    "true",
    "false",
    "test",
    "[",
    "command",
    "which",
];

const COMPARISONS: &[&str] = &["=", "==", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const FILE_TESTS: &[char] = &[
    'e', 'f', 'd', 'r', 'w', 'x', 's', 'L', 'h', 'S', 'p', 'b', 'c',
];

const TEST_FORMS: &str = "[ -f PATH ] (or -e -d -r -w -x -s -L -S -p -b -c), [ A = B ], \
                          [ $? -eq 0 ], joined by && or ||";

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
        NAMES.contains(&name)
    }

    /// Whether `echo` prints a word as it stands if its path is refused. `~` needs no root, and
    /// `[ok]` or `why?` is only text in a folder whose names may not be seen.
    pub fn echoes_as_text(word: &Word) -> bool {
        word.glob().is_none() || !word.text.contains(['*', '/'])
    }

    pub(super) fn parse(name: &str, words: &[Word]) -> Result<Builtin, Refusal> {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();

        Builtin::parse_form(name, words, &texts).map_err(|form| {
            let typed = [&[name], &texts[..]].concat().join(" ");
            let reason = format!("the built-in {name} does not take this form");
            Refusal::new(typed, reason).hint(form)
        })
    }

    /// The error is the form to use instead.
    fn parse_form<'a>(name: &'a str, words: &[Word], texts: &[&str]) -> Result<Builtin, &'a str> {
        match (name, texts) {
            ("cd", []) => Ok(Builtin::Cd(None)),
            ("cd", [folder]) if !folder.is_empty() && !folder.starts_with('-') => {
                Ok(Builtin::Cd(Some(looked_at(&words[0]))))
            }
            ("cd", _) => Err("cd FOLDER"),

            ("exit", [] | ["$?"]) => Ok(Builtin::Exit(None)),
            ("exit", [status]) => match status.parse() {
                Ok(status) => Ok(Builtin::Exit(Some(status))),
                Err(_) => Err("exit 0"),
            },

            ("echo", _) => Ok(Builtin::Echo(words.iter().map(echoed).collect())),
            ("pwd", []) => Ok(Builtin::Pwd),
            ("true", _) => Ok(Builtin::Status(0)),
            ("false", _) => Ok(Builtin::Status(1)),

            ("command", ["-v", names @ ..]) => Ok(Builtin::Locate {
                names: program_names(names).ok_or("command -v NAME")?,
                knows_builtins: true,
            }),
            ("command", _) => Err("command -v NAME, or the command by itself"),
            ("which", names) => Ok(Builtin::Locate {
                names: program_names(names).ok_or("which NAME")?,
                knows_builtins: false,
            }),

            ("test", _) => parse_test(words).ok_or(TEST_FORMS),
            ("[", [.., "]"]) => parse_test(&words[..words.len() - 1]).ok_or(TEST_FORMS),
            ("[", _) => Err(TEST_FORMS),

            _ => Err(name),
        }
    }
}

fn looked_at(word: &Word) -> Arg {
    Arg::path(word.clone(), PathUse::Look)
}

/// `echo *` lists a folder, so a word that expands is judged as a path.
fn echoed(word: &Word) -> Arg {
    if !word.starts_at_home() && word.glob().is_none() {
        return Arg::new(word.clone());
    }
    Arg {
        in_list: true,
        ..looked_at(word)
    }
}

/// A name with a slash would tell whether a file exists outside the roots.
fn program_names(names: &[&str]) -> Option<Vec<String>> {
    let is_name = |name: &&str| !name.starts_with('-') && !name.contains('/');
    if names.is_empty() || !names.iter().all(is_name) {
        return None;
    }
    Some(names.iter().map(|name| name.to_string()).collect())
}

fn parse_test(words: &[Word]) -> Option<Builtin> {
    let mut negated = false;
    let mut words = words;

    let test = loop {
        match words {
            [word] => break Test::NotEmpty(word.clone()),
            [left, operator, right] if COMPARISONS.contains(&operator.text.as_str()) => {
                break Test::Compare(left.clone(), operator.text.clone(), right.clone());
            }
            [not, rest @ ..] if not.text == "!" && rest.len() <= 3 => {
                negated = !negated;
                words = rest;
            }
            [flag, word] if flag.text == "-z" => {
                negated = !negated;
                break Test::NotEmpty(word.clone());
            }
            [flag, word] if flag.text == "-n" => break Test::NotEmpty(word.clone()),
            [flag, word] => break parse_file_test(flag, word)?,
            _ => return None,
        }
    };
    Some(Builtin::Test { negated, test })
}

fn parse_file_test(flag: &Word, path: &Word) -> Option<Test> {
    let letter = flag.text.strip_prefix('-')?.parse().ok()?;
    if !FILE_TESTS.contains(&letter) || path.has_run_time_value() {
        return None;
    }
    Some(Test::File(letter, looked_at(path)))
}
