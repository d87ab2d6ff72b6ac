//! Every pack's `accepts` lines on the booted servers, against the real programs and daemons,
//! beside plain ssh.

use std::collections::BTreeSet;

use corvid::core::policy::{Class, Template};

use crate::lab::*;

/// Debian 13 has dropped their programs.
const ONLY_ON_DEBIAN_12: [&str; 2] = ["system.lastb", "system.lastlog"];

/// What the examples that change files start from.
const RELEASES: &str = "cd /srv/app/releases; rm -rf ./*; mkdir 1 2 next; touch app.conf run; \
    touch -d @1 *; chown -R deploy: .";

#[test]
fn every_example_matches_plain_ssh_on_this_machines_release() {
    booted(Server::Own, &[], || {
        serve_every_pack();
        let worked = compare_all();

        for template in ONLY_ON_DEBIAN_12
            .iter()
            .chain(&["containers.compose-v1-ps", "systemd.systemctl-status"])
        {
            assert!(worked.contains(*template), "{template}");
        }
    });
}

#[test]
fn every_example_matches_plain_ssh_on_debian_13_and_the_manual_names_the_rest() {
    booted(Server::Debian13, &["kubernetes"], || {
        serve_every_pack();
        let mut worked = compare_all();
        worked.extend(ONLY_ON_DEBIAN_12.map(String::from));

        // A raw template's example has no partner to speak to. The real git and rsync drive those
        // in `streams`.
        let role = parse_role(EVERY_PACK);
        let others = role
            .templates()
            .filter(|template| !template.raw && !worked.contains(&template.name));
        let untested: BTreeSet<_> = others.map(|template| template.name.as_str()).collect();

        let page = read("/run/lab/project/docs/roles.md");
        let section = page
            .split("### Untested templates")
            .nth(1)
            .unwrap_or_default();
        let rows = section
            .lines()
            .filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
        let named: BTreeSet<_> = rows
            .flat_map(|cell| cell.split(", "))
            .map(|name| name.trim_matches('`'))
            .collect();
        assert_eq!(untested, named);
    });
}

/// Returns the templates that had an example which gave a real answer. To fail alike under both
/// proves little.
fn compare_all() -> BTreeSet<String> {
    let mut worked = BTreeSet::new();
    let mut differences = Vec::new();
    for template in parse_role(EVERY_PACK).templates() {
        for line in examples_of(template) {
            let is_change = template.class > Class::Read && !template.raw;
            if is_change {
                sh(RELEASES);
            }
            let expected = unguarded(&line);
            if expected.status == 0
                || (expected.status == 1
                    && !expected.stdout.is_empty()
                    && expected.stderr.is_empty())
            {
                worked.insert(template.name.clone());
            } else {
                eprintln!(
                    "no answer: {line}: {} {:.200}",
                    expected.status,
                    expected.stderr.trim()
                );
            }

            let found = if is_change {
                difference_in_effect(&line, &expected)
            } else {
                difference(&line)
            };
            if let Some(found) = found {
                differences.push(found);
            }
        }
    }

    assert!(differences.is_empty(), "{}", differences.join("\n"));
    worked
}

/// The examples name Docker, and stand for Podman too.
fn examples_of(template: &Template) -> Vec<String> {
    let mut lines = template.accepts.clone();
    if template.programs.iter().any(|program| program == "podman") {
        lines.extend(
            template
                .accepts
                .iter()
                .map(|line| line.replacen("docker ", "podman ", 1)),
        );
    }

    // An example cannot know the id of a process that the account may look into.
    if template.name == "processes.pwdx" {
        lines.push(format!("pwdx {}", pids("-u deploy -x busybox")[0]));
    }
    lines
}

/// The line has just run over plain ssh, and gave `over_ssh`.
fn difference_in_effect(line: &str, over_ssh: &Out) -> Option<String> {
    let state = || {
        eventually("no reload is under way", || {
            sh("systemctl list-jobs --no-legend").is_empty()
        });
        sh("find /srv/app/releases -printf '%p %m %y\\n' | sort; systemctl is-active nginx app")
    };
    let expected = (over_ssh.clone(), state());

    sh(RELEASES);
    let result = if line.starts_with("sudo") {
        call_approved(line)
    } else {
        call(line)
    };
    let gated = (result, state());

    if gated == expected {
        return None;
    }
    Some(format!("{line}\n  plain: {expected:?}\n  gate:  {gated:?}"))
}
