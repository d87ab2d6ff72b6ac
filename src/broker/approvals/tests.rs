use std::time::Duration;

use super::{Clearance, Granter, Grants, Subject, grants};
use crate::broker::config::{Files, Policy, compile, judge_for};
use crate::core::policy::resolve::{Place, Resolution, Resolved};
use crate::core::policy::server::Kind;
use crate::core::wire::link::Input;
use crate::local::home::Home;

const HOUR: Duration = Duration::from_secs(3600);

const ROLE: &str = r#"
write = ["/srv"]
sudo_reads = true
commands.look = { run = "uptime", class = "read" }
commands.mark = { run = "touch {write_path}", class = "write" }
commands.wipe = { run = "rm {write_path}", class = "write", approval = true }
"#;

/// The host `web` at this safety, and the profiles `one` and `two`.
struct Fixture {
    policy: Policy,
    grants: Grants,
    granter: Granter,
}

impl Fixture {
    fn new(host_keys: &str) -> Fixture {
        let pin = format!("SHA256:{}", "A".repeat(43));
        let config = format!(
            "agents.one = {{ user = '1001', hosts = ['*'] }}
             agents.two = {{ user = '1002', hosts = ['*'] }}
             [hosts.web]
             address = 'web'
             user = 'deploy'
             role = 'web'
             host_key = '{pin}'
             {host_keys}"
        );
        let files = Files {
            config,
            roles: [("web".into(), ROLE.into())].into(),
        };
        let home = Home {
            config: "/".into(),
            state: "/".into(),
            sockets: "/".into(),
            is_system: false,
        };

        let (grants, granter) = grants();
        Fixture {
            policy: compile(&files, &home).unwrap(),
            grants,
            granter,
        }
    }

    /// With each command's one path leading to `real`.
    fn clear(&self, profile: &str, line: &str, real: &str) -> Clearance {
        let profile = &self.policy.profiles[profile];
        let host = &self.policy.hosts["web"];
        let permit = judge_for(profile, host, line).unwrap();

        let place = Place {
            link: "/srv/a".into(),
            real: real.into(),
            kind: Kind::File,
            is_changed: true,
        };
        let step = Resolved {
            places: vec![place],
            ..Resolved::default()
        };
        let resolution = Resolution {
            steps: vec![step; permit.script().commands().count()],
        };

        let resolution = Some(&resolution);
        self.grants.clear(&Subject {
            profile,
            host,
            permit: &permit,
            resolution,
            line,
            input: Input::None,
        })
    }

    fn asks(&self, line: &str) -> bool {
        !self.clear("one", line, "/srv/a").wanted.is_empty()
    }

    fn grant_template(&self, template: &str, time: Duration) {
        self.granter
            .add_for_template(&self.policy.hosts["web"], template, None, time);
    }
}

#[test]
fn each_safety_level_asks_about_its_classes() {
    let lines = ["uptime", "touch /srv/a", "sudo uptime", "rm /srv/a"];
    let levels = [
        ("safety = 'strict'", [true, true, true, true]),
        ("safety = 'approve-writes'", [false, true, true, true]),
        ("safety = 'free'", [false, false, true, true]),
        (
            "safety = 'free'\nwaive_admin = true",
            [false, false, false, true],
        ),
        (
            "safety = 'approve-writes'\nwaive_admin = true",
            [false, true, true, true],
        ),
    ];

    for (keys, expected) in levels {
        let fixture = Fixture::new(keys);
        assert_eq!(lines.map(|line| fixture.asks(line)), expected, "{keys}");
    }
}

#[test]
fn a_grant_of_a_template_spares_it_alone_and_not_as_root() {
    let fixture = Fixture::new("safety = 'strict'");
    fixture.grant_template("look", HOUR);

    assert!(!fixture.asks("uptime"));
    assert!(fixture.asks("sudo uptime"));
    assert!(fixture.asks("uptime; touch /srv/a"));
}

#[test]
fn a_grant_that_has_expired_or_is_revoked_spares_nothing() {
    let fixture = Fixture::new("");
    fixture.grant_template("mark", Duration::ZERO);
    assert!(fixture.asks("touch /srv/a"));

    fixture.grant_template("mark", HOUR);
    assert!(!fixture.asks("touch /srv/a"));

    assert!(fixture.granter.revoke(fixture.granter.list()[0].id).is_ok());
    assert!(fixture.asks("touch /srv/a"));
}

#[test]
fn a_grant_made_from_a_call_covers_its_profile_words_and_paths() {
    let fixture = Fixture::new("");
    let wanted = fixture.clear("one", "touch /srv/a", "/srv/a").wanted;
    let made = fixture.granter.add_for_call(wanted, "one", HOUR);

    assert_eq!(
        fixture.clear("one", "touch /srv/a", "/srv/a").spared_by,
        [made[0].id]
    );
    let others = [
        ("two", "touch /srv/a", "/srv/a"),
        ("one", "touch /srv/b", "/srv/a"),
        ("one", "touch /srv/a", "/srv/moved"),
    ];
    for (profile, line, real) in others {
        assert_eq!(
            fixture.clear(profile, line, real).wanted.len(),
            1,
            "{profile} {line} {real}"
        );
    }
}

#[test]
fn no_grant_spares_a_template_that_always_asks() {
    let fixture = Fixture::new("");
    fixture.grant_template("wipe", HOUR);

    let wanted = fixture.clear("one", "rm /srv/a", "/srv/a").wanted;
    assert_eq!(wanted.len(), 1);
    assert!(fixture.granter.add_for_call(wanted, "one", HOUR).is_empty());
}
