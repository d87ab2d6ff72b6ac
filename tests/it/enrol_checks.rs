//! `enrol` checks first and changes after, and a server on which it cannot finish is left as it
//! was.

use std::fs;

use crate::lab::*;

/// Every name and content that an install could leave behind. The shadow tools keep copies that end
/// in `-`.
fn state() -> String {
    sh(
        "find /etc /home /usr/bin/{,.}corvid* /tmp/corvid* ! -name '*-' ! -name .pwd.lock \
         -printf '%p %m %u\\n' 2>/dev/null | sort
         find /etc/{ssh,sudoers.d,passwd,group,shadow,gshadow,subuid} /home -type f | sort | \
         xargs sha256sum",
    )
}

#[track_caller]
fn assert_refused_untouched(words: &str, reason: &str) -> Out {
    let before = state();
    let refused = admin(words).fails(1, reason);
    assert_eq!(state(), before, "{refused:#?}");
    refused
}

fn enrol() -> String {
    format!("enrol web1 {VIA}")
}

#[test]
fn a_login_that_cannot_be_proved_takes_everything_back() {
    lab(|| {
        restart_sshd("Match User corvid\nPubkeyAuthentication no");
        before_enrolment("corvid", &format!("sudo_reads = true\n{ENROLLED_ROLE}"), "");

        let refused = assert_refused_untouched(&enrol(), "everything was put back as it was");

        assert!(
            refused
                .stdout
                .contains("FAIL  sshd refused the login as corvid"),
            "{refused:#?}"
        );
        assert!(
            refused.stdout.contains("sshd's log says why"),
            "{refused:#?}"
        );
        assert!(!refused.stdout.contains("changed:"), "{refused:#?}");
        sh_as("owner", "ssh -o BatchMode=yes ops@127.0.0.1 true").ok();
    });
}

#[test]
fn a_failed_second_enrolment_leaves_the_first_one_working() {
    booted(Server::Debian13, &[], || {
        before_enrolment("corvid", ENROLLED_ROLE, "");
        admin(&enrol()).ok();
        set_role(&format!("sudo_reads = true\n{ENROLLED_ROLE}"));
        sh("sed -i /includedir/d /etc/sudoers; cat /etc/sudoers.d/ops >>/etc/sudoers");
        let files = || sh("find /etc/{corvid-ssh,ssh,sudoers.d} -type f | sort | xargs sha256sum");
        let before = files();

        let refused = admin(&enrol()).fails(1, "put back as it was");

        assert!(
            refused.stdout.contains("root stage did not start"),
            "{refused:#?}"
        );
        assert_eq!(files(), before);
        assert_eq!(call("id -un").ok(), "corvid\n");
    });
}

#[test]
fn a_new_account_is_taken_back_though_it_has_logged_in() {
    booted(Server::Debian13, &[], || {
        before_enrolment("corvid", &format!("sudo_reads = true\n{ENROLLED_ROLE}"), "");
        sh("sed -i /includedir/d /etc/sudoers; cat /etc/sudoers.d/ops >>/etc/sudoers");

        assert_refused_untouched(&enrol(), "everything was put back as it was");

        assert_eq!(
            sh("systemctl is-active ssh.socket ssh.service"),
            "active\nactive\n"
        );
    });
}

#[test]
fn an_operator_who_goes_away_leaves_no_half_install() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "");
        let before = state();
        // This holds the proof up.
        fs::write("/etc/ssh/sshrc", "[ $USER != corvid ] || sleep 8\n").unwrap();

        let mut enrolling = admin_command(&enrol()).start();
        eventually("the proof is under way", || {
            exists("/home/corvid") && !pids("-x sleep").is_empty()
        });
        enrolling.kill().unwrap();

        sh("rm /etc/ssh/sshrc");
        eventually("all is as it was", || state() == before);
    });
}

#[test]
fn enrol_works_with_matches_on_the_port_one_session_and_noexec_folders() {
    lab(|| {
        restart_sshd("MaxSessions 1");
        restart_sshd(
            "Match LocalPort 2200\nX11Forwarding no\nMatch LocalAddress 127.0.0.1\nPermitTTY yes",
        );
        sh("mount -o remount,noexec /home; mount -o remount,noexec /tmp");
        before_enrolment("corvid", &format!("sudo_reads = true\n{ENROLLED_ROLE}"), "");

        for _ in 0..5 {
            admin(&enrol()).ok();
        }
        assert_eq!(call("id -un").ok(), "corvid\n");
        sh("corvid-gate uninstall --user corvid");

        admin("host set web1 --user ops --generate-key").ok();
        assert_refused_untouched(
            &format!("{} --without-root", enrol()),
            "/home/ops is mounted noexec",
        );
    });
}

#[test]
fn what_would_stop_an_install_is_named_before_anything_changes() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "");

        let config = read("/etc/ssh/sshd_config");
        for (setting, reason) in [
            (
                "AllowUsers ops deploy@127.*",
                "AllowUsers leaves the account corvid out: add corvid to it",
            ),
            (
                "AllowGroups users",
                "AllowGroups leaves the account corvid out",
            ),
            ("DenyUsers cor*", "DenyUsers covers the account corvid"),
        ] {
            append("/etc/ssh/sshd_config", &format!("{setting}\n"));
            assert_refused_untouched(&enrol(), reason).fails(1, "nothing was changed");
            fs::write("/etc/ssh/sshd_config", &config).unwrap();
        }

        sh("mount --bind -o ro /usr/bin /usr/bin");
        assert_refused_untouched(
            &enrol(),
            "/usr/bin cannot be written, so nothing was changed",
        );
        sh("umount --lazy /usr/bin; mv /usr/sbin/useradd /root/");
        assert_refused_untouched(&enrol(), "no useradd to make it");

        sh("/root/useradd -m -p '*' -s /bin/sh corvid; \
            echo 'AllowUsers ops corv?d@127.0.0.1' >>/etc/ssh/sshd_config");
        admin(&enrol()).ok();
    });
}

#[test]
fn on_dropbear_nothing_changes_and_the_way_that_is_named_works() {
    lab(|| {
        before_enrolment("ops", ENROLLED_ROLE, "");
        admin("host set web1 --port 2222 --generate-key").ok();
        sh(
            "dropbearconvert openssh dropbear /run/lab/host /run/lab/bear 2>&1; \
             dropbear -r /run/lab/bear -p 127.0.0.1:2222",
        );

        assert_refused_untouched(&enrol(), "this login came through Dropbear")
            .fails(1, "--without-root");

        admin(&format!("{} --without-root", enrol())).ok();
        assert_eq!(call("id -un").ok(), "ops\n");
    });
}

#[test]
fn another_seccomp_listener_is_named_as_the_cause() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "");

        // As a container's manager does: a filter that allows everything, whose listener stays open
        // outside.
        let manager = format!(
            "$filter = pack('SCCL', 6, 0, 0, 0x7fff0000); $program = pack('Sx6P', 1, $filter);
             syscall({}, 1, 8, $program) > 0 or die $!; system('/usr/sbin/sshd', '-D')",
            libc::SYS_seccomp
        );
        kill("-x sshd");
        command("root", "/usr/bin/perl")
            .args(["-e", &manager])
            .start();
        eventually("it listens", || plain("true").status == 0);

        assert_refused_untouched(&enrol(), "the kernel allows one seccomp listener")
            .fails(1, "--plain");
    });
}

#[test]
fn a_gate_that_would_not_run_there_is_not_copied() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "");

        let mut other = fs::read("/usr/lib/corvid-ssh/corvid-gate").unwrap();
        other[18] = if other[18] == 62 { 183 } else { 62 };
        fs::write("/var/tmp/other", other).unwrap();

        // Whatever is copied passes through this.
        sh(
            "printf '#!/bin/sh\\ntouch /var/tmp/copied\\nexec /usr/bin/head \"$@\"\\n' | \
             install /dev/stdin /usr/local/bin/head
             printf '#!/bin/sh\\necho glibc 2.17\\n' | install /dev/stdin /usr/local/bin/getconf",
        );

        for (gate, reason) in [
            ("/var/tmp/other", "the gate is built for"),
            (
                "/usr/bin/corvid-admin",
                "where the server has glibc 2.17, so nothing was copied",
            ),
            ("/etc/passwd", "it is not a 64-bit Linux program"),
        ] {
            assert_refused_untouched(&format!("{} --gate {gate}", enrol()), reason);
        }

        assert!(!exists("/var/tmp/copied"));

        admin(&enrol()).ok();
        assert!(exists("/var/tmp/copied"));
    });
}

#[test]
fn enrol_works_past_a_start_up_file_that_leaves_its_line_open_and_a_full_tmp() {
    lab(|| {
        before_enrolment("corvid", ENROLLED_ROLE, "");
        sh(
            "usermod -s /bin/bash ops; echo 'printf title' >/home/ops/.bashrc; \
             mount -t tmpfs -o size=64k full /tmp",
        );

        admin(&enrol()).ok();

        assert_eq!(call("id -un").ok(), "corvid\n");
    });
}
