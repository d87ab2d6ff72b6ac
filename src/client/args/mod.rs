//! ssh's own argument grammar, and our long options beside it. No option widens anything.

mod refused;
mod usage;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

pub use self::refused::FORWARDING;
pub use self::usage::{USAGE, not_text, usage};
use crate::core::policy::file::Part;
use crate::core::wire::address::{Address, parse_ssh_port};
use crate::core::wire::agent::Destination;
use crate::core::wire::{CallId, Ending};

/// ssh's letters. Those that are neither refused nor read here cannot matter, and are ignored.
const TAKE_VALUE: &str = "BDEFIJLOPQRSWbceilmopw";
const FLAGS: &str = "1246ACGKMNTVXYZafgknqstvxy";

/// What `-o` takes between a key and its value.
const SEPARATORS: [char; 3] = ['=', ' ', '\t'];
const EDIT_OPTIONS: [&str; 6] = ["--", "--count", "--json", "--wait", "--detach", "--task"];

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    pub mode: Mode,
    pub destination: Option<Destination>,
    pub command: Vec<String>,
    pub json: bool,
    pub detach: bool,
    pub no_input: bool,
    pub wait: Option<u32>,
    pub task: Option<String>,
    pub tag: Option<String>,
    pub overwrite: bool,
    pub file_mode: Option<String>,
    pub part: Option<Part>,
    pub count: Option<usize>,
    pub parallel: Option<u16>,
    pub reason: String,
    pub class: Option<String>,
    pub settings: Vec<(String, String)>,
    pub page_size: Option<usize>,
    pub leave_after: Option<u32>,
    /// The first user and port given win, as in ssh.
    user: Option<String>,
    port: Option<u16>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Mode {
    #[default]
    Run,
    List,
    Explain,
    Each,
    Ls,
    Stat,
    Read,
    Get,
    Put,
    Write,
    Edit,
    Result(CallId),
    Cancel(CallId),
    Propose,
    Mcp,
    Proxy,
    SshConfig,
    /// ssh's `-s`.
    Subsystem,
    /// ssh's `-G`.
    Settings,
    Help,
    Version,
}

type Words<'a> = std::slice::Iter<'a, String>;

impl Arguments {
    /// Options may follow the host, up to the first word of the command. One `--` ends them.
    ///
    /// What was read before an error stays, so that `--json` holds for the error too.
    pub fn parse(&mut self, words: &[String]) -> Result<(), Ending> {
        let mut words = words.iter();
        let mut host = None;
        let mut options_ended = false;

        while let Some(word) = words.next() {
            let is_operand = options_ended || word == "-" || !word.starts_with('-');
            if is_operand && host.is_none() {
                host = Some(self.host(word)?);
            } else if is_operand {
                self.command.push(word.clone());
                options_ended |= self.mode.takes_a_line();
            } else if self.is_text_of_an_edit(word) {
                self.command.push(word.clone());
            } else if word == "--" {
                options_ended = true;
            } else if word.starts_with("--") {
                self.long(word, &mut words)?;
            } else {
                self.short(&word[1..], &mut words)?;
            }
        }

        if let Some(host) = host {
            self.destination = Some(Destination {
                host,
                user: self.user.take(),
                port: self.port.take(),
            });
        }
        Ok(())
    }

    /// The text to find, and its replacement, may start with a dash.
    fn is_text_of_an_edit(&self, word: &str) -> bool {
        let (name, _) = split_attached(word);
        self.mode == Mode::Edit
            && matches!(self.command.len(), 1 | 2)
            && !EDIT_OPTIONS.contains(&name)
    }

    fn host(&mut self, word: &str) -> Result<String, Ending> {
        let address = Address::parse_ssh_argument(word).map_err(|problem| usage(&problem))?;
        self.user = self.user.take().or(address.user);
        self.port = self.port.or(address.port);
        Ok(address.host)
    }

    fn long(&mut self, word: &str, words: &mut Words) -> Result<(), Ending> {
        let (name, attached) = split_attached(word);
        let mut value = || value_of(name, attached, words);

        match name {
            "--list" => self.mode = Mode::List,
            "--explain" => self.mode = Mode::Explain,
            "--result" => self.mode = Mode::Result(call_id(value()?)?),
            "--cancel" => self.mode = Mode::Cancel(call_id(value()?)?),
            "--each" => self.mode = Mode::Each,
            "--propose" => self.mode = Mode::Propose,
            "--mcp" => self.mode = Mode::Mcp,
            "--proxy" => self.mode = Mode::Proxy,
            "--ssh-config" => self.mode = Mode::SshConfig,
            "--help" => self.mode = Mode::Help,
            "--version" => self.mode = Mode::Version,

            "--ls" => self.mode = Mode::Ls,
            "--stat" => self.mode = Mode::Stat,
            "--read" => self.mode = Mode::Read,
            "--get" => self.mode = Mode::Get,
            "--put" => self.mode = Mode::Put,
            "--write" => self.mode = Mode::Write,
            "--edit" => self.mode = Mode::Edit,
            "--overwrite" => self.overwrite = true,
            "--mode" => self.file_mode = Some(value()?.into()),
            "--lines" => self.part = Some(lines(value()?)?),
            "--bytes" => self.part = Some(bytes(value()?)?),
            "--count" => self.count = Some(number(name, value()?, 0..=1_000_000)?),

            "--reason" => self.reason = value()?.into(),
            "--class" => self.class = Some(value()?.into()),
            "--set" => self.settings.push(key_and_value(value()?)?),

            "--page-size" => self.page_size = Some(number(name, value()?, 200..=10_000_000)?),
            "--leave-after" => self.leave_after = Some(number(name, value()?, 1..=86_400)?),
            "--parallel" => self.parallel = Some(number(name, value()?, 0..=u16::MAX)?),
            "--json" => self.json = true,
            "--detach" => self.detach = true,
            "--wait" => self.wait = Some(number(name, value()?, 0..=u32::MAX)?),
            "--task" => self.task = Some(value()?.into()),
            "--tag" => self.tag = Some(value()?.into()),
            _ => return Err(usage(&format!("unknown option {name}"))),
        }
        Ok(())
    }

    fn short(&mut self, letters: &str, words: &mut Words) -> Result<(), Ending> {
        for (at, letter) in letters.char_indices() {
            refused::check_letter(letter)?;

            match letter {
                'G' => self.mode = Mode::Settings,
                's' => self.mode = Mode::Subsystem,
                'n' => self.no_input = true,
                'V' => self.mode = Mode::Version,
                'h' => self.mode = Mode::Help,
                _ if FLAGS.contains(letter) => {}
                _ if TAKE_VALUE.contains(letter) => {
                    let rest = &letters[at + 1..];
                    let attached = (!rest.is_empty()).then_some(rest);
                    let value = value_of(&format!("-{letter}"), attached, words)?;
                    return self.short_with_value(letter, value);
                }
                _ => return Err(usage(&format!("unknown option -{letter}"))),
            }
        }
        Ok(())
    }

    fn short_with_value(&mut self, letter: char, value: &str) -> Result<(), Ending> {
        match letter {
            'l' => self.setting("User", value),
            'p' => self.setting("Port", value),
            'o' => {
                let Some((key, value)) = value.trim().split_once(SEPARATORS) else {
                    return Err(usage("-o takes KEY=VALUE"));
                };
                self.setting(key, value.trim_start_matches(SEPARATORS).trim_matches('"'))
            }
            _ => Ok(()),
        }
    }

    fn setting(&mut self, key: &str, value: &str) -> Result<(), Ending> {
        refused::check_setting(key, value)?;

        match key.to_ascii_lowercase().as_str() {
            "user" => {
                self.user.get_or_insert(value.into());
            }
            "port" => {
                let port = parse_ssh_port(value).map_err(|problem| usage(&problem))?;
                self.port.get_or_insert(port);
            }
            "stdinnull" => self.no_input = refused::is_on(value),
            _ => {}
        }
        Ok(())
    }
}

impl Mode {
    /// The words after the host are a remote command's, options and all.
    fn takes_a_line(self) -> bool {
        matches!(
            self,
            Mode::Run | Mode::Explain | Mode::Each | Mode::Settings
        )
    }
}

fn split_attached(word: &str) -> (&str, Option<&str>) {
    match word.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (word, None),
    }
}

fn value_of<'a, 'w: 'a>(
    name: &str,
    attached: Option<&'a str>,
    words: &mut Words<'w>,
) -> Result<&'a str, Ending> {
    if let Some(value) = attached {
        return Ok(value);
    }
    match words.next() {
        Some(value) => Ok(value),
        None => Err(usage(&format!("{name} needs a value"))),
    }
}

fn call_id(text: &str) -> Result<CallId, Ending> {
    text.parse().map_err(Ending::not_started)
}

fn lines(text: &str) -> Result<Part, Ending> {
    Part::lines(text).ok_or_else(|| usage("--lines takes 10-20, 10- or 10, counting from 1"))
}

fn bytes(text: &str) -> Result<Part, Ending> {
    Part::bytes(text).ok_or_else(|| usage("--bytes takes 0-99 or 100-, counting from 0"))
}

fn key_and_value(text: &str) -> Result<(String, String), Ending> {
    let Some((key, value)) = text.split_once('=') else {
        return Err(usage("--set takes KEY=VALUE"));
    };
    Ok((key.into(), value.into()))
}

fn number<T: FromStr + PartialOrd + Display>(
    name: &str,
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, Ending> {
    match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => Err(usage(&format!(
            "{name} takes a whole number from {} to {}",
            range.start(),
            range.end()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::wire::Outcome;

    fn parse(line: &str) -> Result<Arguments, Ending> {
        let mut arguments = Arguments::default();
        arguments
            .parse(&shell_words::split(line).unwrap())
            .map(|()| arguments)
    }

    fn reading(line: &str) -> String {
        let Arguments {
            destination,
            command,
            ..
        } = parse(line).unwrap();
        let Destination { host, user, port } = destination.unwrap();
        format!(
            "{}|{host}|{}|{}",
            user.unwrap_or_default(),
            port.unwrap_or(0),
            command.join(" ")
        )
    }

    #[test]
    fn reads_arguments_as_ssh_does() {
        let cases = [
            ("h -q -p 22 ls -l -p 9", "|h|22|ls -l -p 9"),
            ("-- h -x -- y", "|h|0|-x -- y"),
            ("h -- -x a 'b c'", "|h|0|-x a b c"),
            ("-l one two@h x", "one|h|0|x"),
            ("a@b@h -l c x", "a@b|h|0|x"),
            ("-p1 ssh://u@h:2 x", "u|h|1|x"),
            ("ssh://[::1]:2 x", "|::1|2|x"),
            (
                "-qtti key -o 'User=\"n\"' '-oForwardX11 no' -oPort=7 \
                 -o 'BatchMode = yes' h x --json",
                "n|h|7|x --json",
            ),
        ];
        for (line, expected) in cases {
            assert_eq!(reading(line), expected, "{line}");
        }
    }

    #[test]
    fn options_that_would_widen_a_call_are_refused_by_name() {
        for (option, name) in [
            ("-A", "-A"),
            ("-qL1:a:2", "-L"),
            ("-J j", "-J"),
            ("-oproxycommand=x", "proxycommand"),
            ("-o HostName=x", "HostName"),
        ] {
            let ending = parse(&format!("{option} h x")).unwrap_err();
            assert_eq!(ending.outcome, Outcome::Refused);
            assert!(
                ending
                    .message
                    .unwrap()
                    .starts_with(&format!("refused: {name}\n"))
            );
        }
    }

    #[test]
    fn usage_errors_exit_255() {
        for line in [
            "-p",
            "-p x h c",
            "-j h c",
            "--nope h c",
            "ssh://h/path c",
            "-o x h c",
            "--result 12",
        ] {
            assert_eq!(parse(line).unwrap_err().exit_code(), 255, "{line}");
        }
    }
}
