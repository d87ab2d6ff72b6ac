//! `policy check`: a role's examples run through the real matcher, and its risky templates named.

use std::sync::Arc;

use super::param::Param;
use super::role::file_name;
use super::{Class, Confine, Role, Template, judge};
use crate::core::line::visible;

const INTERPRETERS: &str = "sh bash dash zsh ksh fish csh tcsh busybox perl python ruby node php lua tclsh awk gawk \
    mawk sed ed ex vi vim emacs gdb expect psql mysql sqlite redis-cli";
const WRAPPERS: &str = "env xargs nice ionice nohup setsid stdbuf time watch flock chroot nsenter unshare runuser su \
    doas strace ltrace script ssh scp rsync make parallel systemd-run at find tar";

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
        report.warnings.extend(
            risks(role, template)
                .into_iter()
                .map(|risk| format!("{}: {risk}", template.name)),
        );
    }
    for template in role.templates().filter(|template| template.raw) {
        let unchecked = match template.class {
            Class::Read => "what it sends is not masked",
            _ => {
                "the upload scan does not apply, and an approval covers the command but not what it is sent"
            }
        };
        report.warnings.push(format!(
            "{}: its stream is raw, so {unchecked}",
            template.name
        ));
    }
    let opt_outs = [
        (
            role.allow_without_landlock,
            "allow_without_landlock: on a kernel without Landlock, a script can read any file",
        ),
        (
            role.allow_unsigned_writes,
            "allow_unsigned_writes: the login key alone can write, with no approval",
        ),
        (
            role.read.iter().any(|root| root == "/"),
            "read = [\"/\"]: only `deny` keeps any file of the account unread",
        ),
    ];
    report.warnings.extend(
        opt_outs
            .iter()
            .filter(|(set, _)| *set)
            .map(|(_, warning)| warning.to_string()),
    );
    for url in role
        .urls
        .iter()
        .filter(|url| url.trim_end_matches('/').matches('/').count() == 2)
    {
        let risk = "opens every path of that site as a read, and a GET can purge a cache or print a secret";
        report
            .warnings
            .push(format!("`{url}` in `urls` {risk}: list the paths"));
    }
    for (pack, key, list) in [
        ("http", "urls", &role.urls),
        ("services", "services", &role.services),
    ] {
        if list.is_empty() && role.packs.iter().any(|own| own.name == pack) {
            report.warnings.push(format!(
                "the pack `{pack}` allows nothing until the role lists `{key}`"
            ));
        }
    }
    report
}

pub(super) fn run_examples(role: &Arc<Role>, template: &Template, report: &mut Report) {
    let name = &template.name;
    report.examples += template.accepts.len() + template.refuses.len();
    for line in &template.accepts {
        let problem = match judge(role, line) {
            Ok(permit) if permit.templates().contains(name) => continue,
            Ok(permit) => format!("is matched by {} instead", permit.templates().join(", ")),
            Err(refusal) => format!("is refused at `{}`: {}", refusal.word, refusal.reason),
        };
        report.errors.push(
            visible(&format!(
                "{name}: `{line}` should be accepted, but {problem}"
            ))
            .into_owned(),
        );
    }
    for line in &template.refuses {
        if let Ok(permit) = judge(role, line) {
            let by = permit.templates().join(", ");
            report.errors.push(
                visible(&format!(
                    "{name}: `{line}` should be refused, but {by} accepts it"
                ))
                .into_owned(),
            );
        }
    }
}

fn risks(role: &Role, template: &Template) -> Vec<String> {
    let is_among = |list: &str| {
        let stem =
            |program| file_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        template
            .programs
            .iter()
            .any(|program| list.split(' ').any(|name| name == stem(program)))
    };
    let probes = ["--output=x", "-x"];
    let loose = |param: &Param| match param {
        Param::Word | Param::Text | Param::Script => true,
        param => {
            matches!(param, Param::Pattern { .. })
                && param.takes("stop", role)
                && param.takes("exec", role)
        }
    };
    let is_loose = template.stdin
        || template
            .params
            .values()
            .any(|param| loose(param) || param.is_open());
    let guard = match (template.class, template.confine) {
        (Class::Read, _) => "only the sandbox limits it",
        (_, Confine::None) => "nothing limits it",
        _ => "it can do all that its class may",
    };
    let mut risks = Vec::new();
    if is_among(INTERPRETERS) && is_loose {
        risks.push(format!(
            "an interpreter runs code that the agent writes, and {guard}"
        ));
    }
    if is_among(WRAPPERS) && is_loose {
        risks.push(format!(
            "a wrapper can start a program that the agent names, and {guard}"
        ));
    }
    let after_options = template
        .items
        .iter()
        .position(|item| item.choices() == ["--"])
        .unwrap_or(usize::MAX);
    for item in template
        .items
        .iter()
        .take(after_options)
        .filter(|item| item.prefix.is_empty())
    {
        let Some(name) = &item.name else { continue };
        match &*item.param {
            Param::Pattern { .. }
                if !template.parses_options() && probes.iter().any(|probe| item.param.takes(probe, role)) =>
            {
                risks.push(format!(
                    "{{{name}}} takes words that start with a dash, so it could be any option: narrow it"
                ));
            }
            Param::Text => risks.push(format!(
                "{{{name}}} is free text where an option could go; a leading dash is refused, but not +x or key=value \
                 forms: put -- before it, or use a narrower type"
            )),
            _ => {}
        }
    }
    if !template.needs.sockets.is_empty() && template.params.values().any(|param| loose(param)) {
        risks.push("a socket is as strong as the daemon behind it, and these arguments are loose: use one_of".into());
    }
    for name in template.secret_variables() {
        risks.push(format!(
            "env.{name} puts a secret in the role: use credentials.{name} = {{ file = \"PATH\" }}"
        ));
    }
    if template.sees_secrets && template.takes_script() {
        risks.push(
            "a script that sees real values can print them in a form that is not hidden".into(),
        );
    }
    if template.confine == Confine::None {
        risks.push("confine = \"none\": roots and `deny` check only its arguments".into());
    }
    risks
}
