//! The broker runs only what the operator applied, and the operator is whoever proves the
//! passphrase.

use std::fs;
use std::io::{BufReader, Read};
use std::os::unix::net::UnixListener;

use corvid::core::wire::frame;
use corvid::core::wire::session::{Greeting, Kdf, VERSION};

use crate::lab::*;

const ID: &str = "[commands.id]\nrun = 'id'\nclass = 'read'\n";

#[test]
fn an_edited_role_stays_dead_until_it_is_applied() {
    lab(|| {
        serve(PERL);
        write_role(&format!("{PERL}{ID}"));
        append(
            &format!("{HOME}/corvid.toml"),
            "[agents.sneak]\nuser = 'deploy'\nhosts = ['*']\n",
        );

        stolen("id").ok();
        let is_dead = || {
            call("id").fails(126, "no template");
            sh_as("deploy", "corvid-ssh web1 uptime").fails(126, "no agent profile");
        };

        is_dead();
        admin("stop").ok();
        admin("start").ok();
        is_dead();
        add_host("web2", "");
        is_dead();
        assert!(admin("status").ok().contains("edits that are not applied"));

        let shown = admin("apply").fails(1, "nothing was applied").stdout;
        assert!(shown.contains("+run = 'id'"), "{shown}");
        assert!(shown.contains("+[agents.sneak]"), "{shown}");
        assert!(!shown.contains("+[hosts.web2]"), "{shown}");
        assert!(
            shown.contains("refused -> runs: bot on web1: id"),
            "{shown}"
        );

        is_dead();
        admin("apply --yes").ok();
        assert!(call("id").ok().contains("deploy"));
    });
}

#[test]
fn the_operators_account_alone_changes_nothing() {
    lab(|| {
        serve(PERL);
        write_role(&format!("{PERL}{ID}"));
        fs::write("/run/lab/guess", "not the passphrase").unwrap();

        for words in [
            "apply --yes",
            "host remove web1",
            "signer",
            "resume",
            "stop",
        ] {
            sh_as("owner", &format!("corvid-admin {words}")).fails(1, "a passphrase is needed");
            admin_command(words)
                .env("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/guess")
                .run()
                .fails(1, "wrong passphrase");
        }

        call("id").fails(126, "no template");
        let shown = admin("audit --search 'wrong passphrase'").ok();
        assert_eq!(shown.lines().count(), 5, "{shown}");
    });
}

#[test]
fn a_false_broker_learns_no_passphrase_and_is_sent_no_request() {
    lab(|| {
        serve(PERL);

        let path = format!("{HOME}/operator.sock");
        fs::remove_file(&path).unwrap();
        let listener = UnixListener::bind(&path).unwrap();
        sh(&format!("chown owner {path}"));
        let asking = admin_command("pending").start();
        let (mut stream, _) = listener.accept().unwrap();
        frame::write(
            &mut stream,
            &Greeting {
                version: VERSION,
                kdf: Kdf::fresh(),
                challenge: [0; 32],
            },
        )
        .unwrap();

        let mut heard = BufReader::new(stream.try_clone().unwrap());
        let (_, proof): ([u8; 32], Vec<u8>) = frame::read(&mut heard, 256).unwrap().unwrap();
        assert!(!String::from_utf8_lossy(&proof).contains(PASSPHRASE));

        frame::write(&mut stream, &proof).unwrap();
        finish(asking).fails(1, "could not prove");
        assert_eq!(heard.bytes().count(), 0);
    });
}

#[test]
fn a_bad_file_shows_its_place_and_the_applied_policy_stays_live() {
    lab(|| {
        serve(PERL);

        let role = format!("{HOME}/roles/web.toml");
        let config = format!("{HOME}/corvid.toml");
        fs::write(&role, format!("{ID}clas = 1\n")).unwrap();
        admin("apply --yes").fails(1, "roles/web.toml:4:1: unknown field `clas`");

        fs::write(&role, format!("{ID}accepts = ['id -u']\n")).unwrap();
        admin("apply --yes").fails(1, "`id -u` should be accepted");

        fs::write(&role, PERL).unwrap();
        fs::write(
            &config,
            read(&config).replace("role = \"web\"", "role = \"wbe\""),
        )
        .unwrap();
        admin("apply --yes").fails(1, "there is no role `wbe`");
        admin("stop").ok();
        admin("start").ok();
        call("uptime").ok();
    });
}

#[test]
fn edits_keep_the_users_comments_and_line_endings() {
    lab(|| {
        serve(PERL);

        let path = format!("{HOME}/corvid.toml");
        let commented = read(&path)
            .replace("[hosts.web1]", "# the shop\n[hosts.web1]")
            .replace("user = \"deploy\"", "user = \"deploy\" # ask Ops");
        fs::write(
            &path,
            format!("\u{feff}{}", commented.replace('\n', "\r\n").trim_end()),
        )
        .unwrap();
        admin("apply --yes").ok();
        admin("host set web1 --user other --tag a,b").ok();

        add_host("web2", "");
        admin("host remove web2").ok();
        let text = read(&path);
        assert!(text.contains("# the shop\r\n[hosts.web1]"), "{text}");
        assert!(text.contains("user = \"other\" # ask Ops\r\n"), "{text}");
        assert!(admin("apply").ok().contains("nothing to apply"));
    });
}

#[test]
fn host_add_declares_a_command_in_the_same_step_even_while_the_broker_is_stopped() {
    lab(|| {
        init();

        admin("stop").ok();
        let add = format!(
            "deploy@127.0.0.1 --host-key {} --agent bot",
            fingerprint("/run/lab/host.pub")
        );
        admin(&format!("host add web {add} --allow 'p {{a}}/b'"))
            .fails(1, "only part of an argument");
        assert!(!exists(&format!("{HOME}/roles/web.toml")));

        admin(&format!(
            "host add web {add} --allow uptime --allow 'head -n {{int}} {{read_path}}' \
             --read /etc/ssh"
        ))
        .ok();
        admin(&format!("host add other {add} --role web --allow id")).ok();
        assert!(
            !read(&format!("{HOME}/roles/web.toml")).contains("\"id\""),
            "the other host got a copy"
        );
        agent(&["web", "uptime"]).fails(255, "cannot reach the broker");

        admin("start").ok();
        sh(&format!("cp {HOME}/roles/web.toml {ROLE}"));
        append(
            KEYS,
            &format!(
                "restrict,command=\"{FORCED}\" {}",
                admin("host key web").ok()
            ),
        );
        assert_eq!(
            agent(&["web", "head -n 1 /etc/ssh/sshd_config"]).ok(),
            "ListenAddress 127.0.0.1\n"
        );
    });
}

#[test]
fn policy_check_and_suggest_use_the_real_matcher() {
    lab(|| {
        serve(PERL);

        let shown = admin("policy check web").ok();
        assert!(shown.contains("warning: perl: an interpreter"), "{shown}");
        assert_eq!(
            admin("policy check web 'sleep 5'").ok(),
            "sleep 5  [sleep, read]\n"
        );
        admin("policy check web 'sleep x'").fails(1, "whole number");

        for line in ["uptime; head -n 5 /srv/app/a", "head -n 7 /srv/app/b"] {
            call(line).fails(126, "head");
        }

        let drafts = admin("policy suggest").ok();
        assert!(drafts.contains("# Refused 2 times."), "{drafts}");
        assert!(
            drafts.contains("run = \"head -n {int} {read_path}\""),
            "{drafts}"
        );

        write_role(&format!("{PERL}{drafts}"));
        admin("apply --yes").ok();
        agent(&["--explain", "web1", "head -n 1 /srv/app/c"]).fails(75, "");
    });
}
