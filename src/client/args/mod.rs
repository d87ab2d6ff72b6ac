//! ssh's own argument grammar, and our long options beside it. No option widens anything.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::core::line::Refusal;
use crate::core::policy::file::Part;
use crate::core::wire::agent::Destination;
use crate::core::wire::{CallId, Ending};

pub const USAGE: &str = "\
usage: corvid-ssh [ssh options] HOST COMMAND...
       corvid-ssh --list [HOST [PROGRAM]]   the hosts, what one allows, or one program's options
       corvid-ssh --explain HOST LINE       judge only: exit 0 would run, 75 would ask, 126 refused
       corvid-ssh --each TARGETS LINE       on a,b or tag:web or all [--parallel N]
       corvid-ssh --ls HOST PATH            one line of JSON a name; also --stat
       corvid-ssh --read HOST PATH          masked [--lines 10-20 | --bytes 0-99]
       corvid-ssh --get HOST REMOTE LOCAL   exact [--overwrite]
       corvid-ssh --put HOST LOCAL REMOTE   [--overwrite] [--mode 644]
       corvid-ssh --write HOST PATH         the text on standard input [--overwrite] [--mode 644]
       corvid-ssh --edit HOST PATH [FIND REPLACE]   [--count N]; with neither, the whole text on standard input
       corvid-ssh --result ID               wait for a call, then behave as it would have
       corvid-ssh --cancel ID
       corvid-ssh --propose HOST [TEMPLATE] --reason TEXT   ask the operator for a command [--class read],
                                            a root (--set read=/srv/app) or a setting; - reads the template's TOML
       corvid-ssh --mcp                     an MCP server on stdio [--page-size 20000] [--leave-after 45]
       corvid-ssh --proxy HOST              an SSH server on stdio, for ProxyCommand
       corvid-ssh --ssh-config              the lines that send stock ssh through --proxy

  --json           one object: id, outcome, exit, stdout, stderr, message, notices
  --wait SECONDS   how long to wait for an approval (default: 0 without a terminal)
  --detach         return the call's id at once, and hold its result
  --task LABEL     a label for the audit log (or CORVID_SSH_TASK)
  --tag TAG        with --list, only the hosts that have it

exit status: the command's, or 75 waiting or detached, 124 timed out, 125 output limit,
             126 refused or denied, 127 not installed, 255 could not run or outcome unknown
";

const TAKE_VALUE: &str = "BDEFIJLOPQRSWbceilmopw";
const FLAGS: &str = "1246ACGKMNTVXYZafgknqstvxy";
pub const FORWARDING: &str = "nothing is forwarded through corvid-ssh";
const LOCAL_PROGRAM: &str = "it would run or load a local program";
const ROUTE: &str = "the operator decides where a host is and how it is reached";
const SESSION: &str = "corvid-ssh runs one command, in the foreground";

/// `-o` settings that are refused unless they switch the thing off. All others cannot matter, and are ignored.
const REFUSED_SETTINGS: &[(&str, &str)] = &[
    (
        "localforward remoteforward dynamicforward tunnel",
        FORWARDING,
    ),
    (
        "forwardagent forwardx11 forwardx11trusted gssapidelegatecredentials",
        FORWARDING,
    ),
    (
        "proxycommand localcommand permitlocalcommand knownhostscommand pkcs11provider securitykeyprovider",
        LOCAL_PROGRAM,
    ),
    ("proxyjump hostname", ROUTE),
    ("remotecommand forkafterauthentication", SESSION),
];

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
    pub fn parse(&mut self, words: &[String]) -> Result<(), Ending> {
        let (mut words, mut host, mut options_ended) = (words.iter(), None, false);
        while let Some(word) = words.next() {
            match word
                .strip_prefix('-')
                .filter(|rest| !options_ended && !rest.is_empty())
            {
                // The text of an edit may start with a dash.
                Some(_)
                    if self.mode == Mode::Edit
                        && matches!(self.command.len(), 1 | 2)
                        && !is_edit_option(word) =>
                {
                    self.command.push(word.clone())
                }
                Some("-") => options_ended = true,
                Some(rest) if rest.starts_with('-') => self.long(word, &mut words)?,
                Some(letters) => self.short(letters, &mut words)?,
                None if host.is_none() => host = Some(self.host(word)?),
                None => {
                    self.command.push(word.clone());
                    options_ended |= matches!(
                        self.mode,
                        Mode::Run | Mode::Explain | Mode::Each | Mode::Settings
                    );
                }
            }
        }
        self.destination = host.map(|host| Destination {
            host,
            user: self.user.take(),
            port: self.port.take(),
        });
        Ok(())
    }

    fn long(&mut self, word: &str, words: &mut Words) -> Result<(), Ending> {
        let (name, attached) = word
            .split_once('=')
            .map_or((word, None), |(name, value)| (name, Some(value)));
        let mut value = || {
            attached
                .or_else(|| words.next().map(String::as_str))
                .ok_or_else(|| usage(&format!("{name} needs a value")))
        };
        match name {
            "--list" => self.mode = Mode::List,
            "--explain" => self.mode = Mode::Explain,
            "--result" => self.mode = Mode::Result(value()?.parse().map_err(Ending::not_started)?),
            "--cancel" => self.mode = Mode::Cancel(value()?.parse().map_err(Ending::not_started)?),
            "--help" => self.mode = Mode::Help,
            "--version" => self.mode = Mode::Version,
            "--propose" => self.mode = Mode::Propose,
            "--reason" => self.reason = value()?.into(),
            "--class" => self.class = Some(value()?.into()),
            "--set" => {
                let (key, value) = value()?
                    .split_once('=')
                    .ok_or_else(|| usage("--set takes KEY=VALUE"))?;
                self.settings.push((key.into(), value.into()));
            }
            "--mcp" => self.mode = Mode::Mcp,
            "--proxy" => self.mode = Mode::Proxy,
            "--ssh-config" => self.mode = Mode::SshConfig,
            "--page-size" => self.page_size = Some(number(name, value()?, 200..=10_000_000)?),
            "--leave-after" => self.leave_after = Some(number(name, value()?, 1..=86_400)?),
            "--each" => self.mode = Mode::Each,
            "--ls" => self.mode = Mode::Ls,
            "--stat" => self.mode = Mode::Stat,
            "--read" => self.mode = Mode::Read,
            "--get" => self.mode = Mode::Get,
            "--put" => self.mode = Mode::Put,
            "--write" => self.mode = Mode::Write,
            "--edit" => self.mode = Mode::Edit,
            "--overwrite" => self.overwrite = true,
            "--mode" => self.file_mode = Some(value()?.into()),
            "--lines" => {
                self.part = Some(
                    Part::lines(value()?)
                        .ok_or_else(|| usage("--lines takes 10-20, 10- or 10, counting from 1"))?,
                )
            }
            "--bytes" => {
                self.part = Some(
                    Part::bytes(value()?)
                        .ok_or_else(|| usage("--bytes takes 0-99 or 100-, counting from 0"))?,
                )
            }
            "--count" => self.count = Some(number(name, value()?, 0..=1_000_000)?),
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
            let refuse = |reason| Err(refused(&format!("-{letter}"), reason));
            match letter {
                'A' | 'D' | 'K' | 'L' | 'R' | 'W' | 'X' | 'Y' | 'w' => return refuse(FORWARDING),
                'I' => return refuse(LOCAL_PROGRAM),
                'J' => return refuse(ROUTE),
                'N' | 'O' | 'Q' | 'f' => return refuse(SESSION),
                'G' => self.mode = Mode::Settings,
                's' => self.mode = Mode::Subsystem,
                'n' => self.no_input = true,
                'V' => self.mode = Mode::Version,
                'h' => self.mode = Mode::Help,
                _ if FLAGS.contains(letter) => {}
                _ if TAKE_VALUE.contains(letter) => {
                    let value = Some(&letters[at + 1..])
                        .filter(|rest| !rest.is_empty())
                        .or_else(|| words.next().map(String::as_str));
                    let value = value.ok_or_else(|| usage(&format!("-{letter} needs a value")))?;
                    return match letter {
                        'l' => self.setting("User", value),
                        'p' => self.setting("Port", value),
                        'o' => {
                            let (key, value) = value
                                .trim()
                                .split_once(['=', ' ', '\t'])
                                .ok_or_else(|| usage("-o takes KEY=VALUE"))?;
                            self.setting(
                                key,
                                value.trim_start_matches(['=', ' ', '\t']).trim_matches('"'),
                            )
                        }
                        _ => Ok(()),
                    };
                }
                _ => return Err(usage(&format!("unknown option -{letter}"))),
            }
        }
        Ok(())
    }

    fn setting(&mut self, key: &str, value: &str) -> Result<(), Ending> {
        let is_on = !["no", "none", "false"].contains(&value.to_ascii_lowercase().as_str());
        let port = || {
            value
                .parse()
                .ok()
                .filter(|&port| port > 0)
                .ok_or_else(|| usage(&format!("`{value}` is not a port")))
        };
        match key.to_ascii_lowercase().as_str() {
            "user" => _ = self.user.get_or_insert(value.into()),
            "port" => _ = self.port.get_or_insert(port()?),
            "stdinnull" => self.no_input = is_on,
            "sessiontype" if value != "default" => return Err(refused(key, SESSION)),
            name => {
                if let Some((_, reason)) = REFUSED_SETTINGS
                    .iter()
                    .find(|(names, _)| is_on && names.split(' ').any(|known| known == name))
                {
                    return Err(refused(key, reason));
                }
            }
        }
        Ok(())
    }

    /// `[user@]host` or `ssh://[user@]host[:port]`.
    fn host(&mut self, word: &str) -> Result<String, Ending> {
        let uri = word
            .strip_prefix("ssh://")
            .map(|rest| rest.strip_suffix('/').unwrap_or(rest));
        if uri.is_some_and(|uri| uri.contains('/')) {
            return Err(usage("an ssh:// address cannot have a path"));
        }
        let (user, mut host) = uri
            .unwrap_or(word)
            .rsplit_once('@')
            .map_or((None, uri.unwrap_or(word)), |(user, host)| {
                (Some(user), host)
            });
        user.map_or(Ok(()), |user| self.setting("User", user))?;
        if let Some((name, port)) = host
            .rsplit_once(':')
            .filter(|_| uri.is_some() && !host.ends_with(']'))
        {
            self.setting("Port", port)?;
            host = name;
        }
        Ok(host.trim_matches(['[', ']']).into())
    }
}

fn number<T: FromStr + PartialOrd + Display>(
    name: &str,
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, Ending> {
    let wrong = || {
        usage(&format!(
            "{name} takes a whole number from {} to {}",
            range.start(),
            range.end()
        ))
    };
    text.parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or_else(wrong)
}

fn is_edit_option(word: &str) -> bool {
    ["--", "--count", "--json", "--wait", "--detach", "--task"]
        .contains(&word.split('=').next().unwrap_or(word))
}

fn refused(option: &str, reason: &str) -> Ending {
    Refusal::new(option, reason)
        .hint("corvid-ssh HOST COMMAND, without this option")
        .into()
}

pub fn usage(problem: &str) -> Ending {
    Ending::not_started(format!(
        "{problem}\nusage: corvid-ssh [ssh options] HOST COMMAND...; corvid-ssh --help lists the rest"
    ))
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
                "-qtti key -o 'User=\"n\"' '-oForwardX11 no' -oPort=7 -o 'BatchMode = yes' h x --json",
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
