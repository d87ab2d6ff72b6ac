//! `policy check`: a role's examples run through the real matcher, and its risky templates named.

use std::sync::Arc;

use super::definition::Role;
use super::lists::Lists;
use super::params::Param;
use super::spec::Confine;
use super::template::Template;
use crate::core::line::visible;
use crate::core::policy::Class;
use crate::core::policy::judge::permit::judge;
use crate::core::policy::programs::bare_name;

/// Programs that run code from their arguments or their input.
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    "sh",
    "bash",
    "dash",
    "zsh",
    "ksh",
    "fish",
    "csh",
    "tcsh",
    "busybox",
    "perl",
    "python",
    "ruby",
    "node",
    "php",
    "lua",
    "tclsh",
    "awk",
    "gawk",
    "mawk",
    "sed",
    "ed",
    "ex",
    "vi",
    "vim",
    "emacs",
    "gdb",
    "expect",
    "psql",
    "mysql",
    "sqlite",
    "redis-cli",
];

/// Programs that start other programs.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "env",
    "xargs",
    "nice",
    "ionice",
    "nohup",
    "setsid",
    "stdbuf",
    "time",
    "watch",
    "flock",
    "chroot",
    "nsenter",
    "unshare",
    "runuser",
    "su",
    "doas",
    "strace",
    "ltrace",
    "script",
    "ssh",
    "scp",
    "rsync",
    "make",
    "parallel",
    "systemd-run",
    "at",
    "find",
    "tar",
];

#[derive(Debug, Default)]
pub struct Report {
    pub examples: usize,
    /// Examples that do not hold. A role with any is not applied.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn check(role: &Arc<Role>) -> Report {
    let mut report = Report::default();
    for template in &role.own {
        run_examples(role, template, &mut report);
        for risk in risks(template, &role.lists) {
            report.warn(format!("{}: {risk}", template.name));
        }
    }

    warn_of_raw_streams(role, &mut report);
    warn_of_opt_outs(role, &mut report);
    warn_of_lists(role, &mut report);
    report
}

pub(crate) fn run_examples(role: &Arc<Role>, template: &Template, report: &mut Report) {
    let name = &template.name;
    report.examples += template.accepts.len() + template.refuses.len();

    for line in &template.accepts {
        let problem = match judge(role, line) {
            Ok(permit) if permit.templates().contains(name) => continue,
            Ok(permit) => format!("is matched by {} instead", permit.templates().join(", ")),
            Err(refusal) => format!("is refused at `{}`: {}", refusal.word, refusal.reason),
        };
        report.fail(&format!(
            "{name}: `{line}` should be accepted, but {problem}"
        ));
    }

    for line in &template.refuses {
        if let Ok(permit) = judge(role, line) {
            let by = permit.templates().join(", ");
            report.fail(&format!(
                "{name}: `{line}` should be refused, but {by} accepts it"
            ));
        }
    }
}

fn warn_of_raw_streams(role: &Role, report: &mut Report) {
    for template in role.templates().filter(|template| template.raw) {
        let unchecked = if template.class == Class::Read {
            "what it sends is not masked"
        } else {
            "the upload scan does not apply, and an approval covers the command but not what it \
             is sent"
        };
        let name = &template.name;
        report.warn(format!("{name}: its stream is raw, so {unchecked}"));
    }
}

fn warn_of_opt_outs(role: &Role, report: &mut Report) {
    if role.allow_without_landlock {
        report.warn(
            "allow_without_landlock: on a kernel without Landlock, a script can read any file",
        );
    }
    if role.allow_unsigned_writes {
        report.warn("allow_unsigned_writes: the login key alone can write, with no approval");
    }
    if role.read.iter().any(|root| root == "/") {
        report.warn("read = [\"/\"]: only `deny` keeps any file of the account unread");
    }
}

fn warn_of_lists(role: &Role, report: &mut Report) {
    let Lists { urls, services } = &role.lists;
    for url in urls {
        let has_no_path = url.trim_end_matches('/').matches('/').count() == 2;
        if has_no_path {
            report.warn(format!(
                "`{url}` in `urls` opens every path of that site as a read, and a GET can purge a \
                 cache or print a secret: list the paths"
            ));
        }
    }

    if urls.is_empty() && role.has_pack("http") {
        report.warn("the pack `http` allows nothing until the role lists `urls`");
    }
    if services.is_empty() && role.has_pack("services") {
        report.warn("the pack `services` allows nothing until the role lists `services`");
    }
}

fn risks(template: &Template, lists: &Lists) -> Vec<String> {
    let mut risks = program_risks(template, lists);
    risks.extend(operand_risks(template, lists));

    if !template.needs.sockets.is_empty() && template.has_param(|param| is_loose(param, lists)) {
        let risk = "a socket is as strong as the daemon behind it, and these arguments are loose: \
                    use one_of";
        risks.push(risk.into());
    }
    for name in template.secret_variables() {
        risks.push(format!(
            "env.{name} puts a secret in the role: use credentials.{name} = {{ file = \"PATH\" }}"
        ));
    }
    if template.sees_secrets && template.takes_script() {
        let risk = "a script that sees real values can print them in a form that is not hidden";
        risks.push(risk.into());
    }
    if template.confine == Confine::None {
        risks.push("confine = \"none\": roots and `deny` check only its arguments".into());
    }
    risks
}

/// Programs that do whatever they are told, where the agent can tell them.
fn program_risks(template: &Template, lists: &Lists) -> Vec<String> {
    let mut risks = Vec::new();
    if !template.stdin && !template.has_param(|param| is_loose(param, lists) || param.is_open()) {
        return risks;
    }

    let guard = match (template.class, template.confine) {
        (Class::Read, _) => "only the sandbox limits it",
        (_, Confine::None) => "nothing limits it",
        _ => "it can do all that its class may",
    };
    if runs_one_of(template, INTERPRETERS) {
        risks.push(format!(
            "an interpreter runs code that the agent writes, and {guard}"
        ));
    }
    if runs_one_of(template, WRAPPERS) {
        risks.push(format!(
            "a wrapper can start a program that the agent names, and {guard}"
        ));
    }
    risks
}

/// Placeholders that the program could take for options.
fn operand_risks(template: &Template, lists: &Lists) -> Vec<String> {
    let mut risks = Vec::new();
    for item in &template.items {
        if item.choices() == ["--"] {
            break;
        }
        let Some(name) = &item.name else {
            continue;
        };
        if !item.prefix.is_empty() {
            continue;
        }

        match &*item.param {
            Param::Pattern(_) if !template.parses_options() && takes_a_dash(&item.param, lists) => {
                risks.push(format!(
                    "{{{name}}} takes words that start with a dash, so it could be any option: \
                     narrow it"
                ));
            }
            Param::Text => risks.push(format!(
                "{{{name}}} is free text where an option could go; a leading dash is refused, but \
                 not +x or key=value forms: put -- before it, or use a narrower type"
            )),
            _ => {}
        }
    }
    risks
}

/// A version at the end of a name, as in `python3.11`, does not count.
fn runs_one_of(template: &Template, names: &[&str]) -> bool {
    template.programs.iter().any(|program| {
        let stem = bare_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        names.contains(&stem)
    })
}

/// Whether the agent could choose a verb with it.
fn is_loose(param: &Param, lists: &Lists) -> bool {
    match param {
        Param::Word | Param::Text | Param::Script => true,
        Param::Pattern(_) => param.takes("stop", lists) && param.takes("exec", lists),
        _ => false,
    }
}

fn takes_a_dash(param: &Param, lists: &Lists) -> bool {
    param.takes("--output=x", lists) || param.takes("-x", lists)
}

impl Report {
    fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// An example may come from an agent's proposal.
    fn fail(&mut self, error: &str) {
        self.errors.push(visible(error).into_owned());
    }
}
