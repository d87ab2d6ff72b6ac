//! The gate holds by itself, against stock ssh with a stolen login key.

use std::fs;

use crate::lab::*;

#[test]
fn the_gate_judges_by_its_own_role_and_rereads_it_at_once() {
    lab(|| {
        serve(PERL);

        call("uptime").ok();
        fs::write(ROLE, PERL.replace("run = \"uptime\"", "run = \"uptima\"")).unwrap();
        call("uptime").fails(126, "copy of role web differs");
        assert_eq!(
            admin("status --json").json()["hosts"][0]["role_drift"],
            true
        );

        fs::write(ROLE, format!("\u{feff}{}", PERL.replace('\n', "\r\n"))).unwrap();
        call("uptime").ok();
        assert_eq!(
            admin("status --json").json()["hosts"][0]["role_drift"],
            false
        );

        fs::write(ROLE, "nonsense").unwrap();
        call("uptime").fails(126, "web.toml:1:");

        fs::remove_file(ROLE).unwrap();
        call("true").fails(126, "No such file");
    });
}

#[test]
fn a_role_that_others_could_have_written_is_not_used() {
    lab(|| {
        fs::write(ROLE, PERL).unwrap();

        let cases = [
            (
                format!("chmod g+w {ROLE}"),
                format!("chmod g-w {ROLE}"),
                "chmod go-w",
            ),
            (
                format!("chown agent {ROLE}"),
                format!("chown deploy {ROLE}"),
                "chown root",
            ),
            (
                "chmod o+w /etc/corvid-ssh".into(),
                "chmod o-w /etc/corvid-ssh".into(),
                "chmod go-w /etc/corvid-ssh",
            ),
        ];
        for (spoil, mend, fix) in cases {
            stolen("uptime").ok();
            sh(&spoil);
            stolen("uptime").fails(126, fix);

            sh(&mend);
        }
    });
}

#[test]
fn a_shell_a_subsystem_and_an_empty_command_are_refused() {
    lab(|| {
        serve(PERL);
        sh("echo pwd | sftp -b - plain; echo true | ssh -T plain");

        sh_as("root", "echo id | ssh -T stolen").fails(126, "there is no shell");
        stolen("").fails(126, "there is no shell");
        agent(&["web1"]).fails(126, "there is no shell");
        assert_ne!(sh_as("root", "echo pwd | sftp -b - stolen").status, 0);
        sh_as("root", "ssh stolen \"$(printf 'echo \\377')\"").fails(126, "refused");

        let refused = json_lines(&read(RECORD))
            .into_iter()
            .filter(|entry| entry["outcome"] == "refused");
        assert_eq!(
            refused
                .map(|entry| entry["line"].clone())
                .collect::<Vec<_>>(),
            ["", "", "internal-sftp", "echo \0"]
        );
    });
}

#[test]
fn programs_come_only_from_folders_that_root_controls() {
    lab(|| {
        fs::write(ROLE, PERL).unwrap();

        stolen("/bin/uptime").ok();
        sh("install -o deploy /usr/bin/uptime /usr/local/bin/");
        stolen("uptime").fails(126, "must not control");

        sh("chown root /usr/local/bin/uptime");
        stolen("uptime").ok();
        stolen("/usr/bin/uptime").fails(126, "not the same file as /usr/local/bin/uptime");
    });
}

#[test]
fn the_environment_is_fixed() {
    lab(|| {
        fs::write(ROLE, PERL).unwrap();
        restart_sshd("AcceptEnv *");

        let names = |alias| {
            ssh_command(alias)
                .args([
                    "-oSetEnv=EXTRA=1",
                    "TZ=UTC perl -e 'print join q( ), sort keys %ENV'",
                ])
                .run()
                .ok()
        };

        assert!(names("plain").contains("EXTRA"));
        assert_eq!(
            names("stolen"),
            "HOME LC_CTYPE LOGNAME PAGER PATH PWD TMPDIR TZ USER"
        );
    });
}

#[test]
fn a_role_whose_write_roots_lead_to_what_controls_the_account_does_not_load() {
    lab(|| {
        sh("mkdir -p /srv/data /srv/dotfiles; touch /srv/dotfiles/rc; \
            ln -sf /srv/dotfiles/rc /home/deploy/.bashrc");
        fs::write(ROLE, format!("write = ['/srv/data']\n{PERL}")).unwrap();

        stolen("uptime").ok();
        for (number, target) in [
            "/home/deploy",
            "/home/deploy/.ssh",
            "/etc/corvid-ssh/roles",
            "/home/deploy/.local/state",
            "/srv/dotfiles",
        ]
        .iter()
        .enumerate()
        {
            sh(&format!("ln -s {target} /srv/link{number}"));
            fs::write(ROLE, format!("write = ['/srv/link{number}']\n{PERL}")).unwrap();
            stolen("uptime").fails(126, "controls the account");
        }
    });
}
