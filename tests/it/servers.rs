//! Servers that are laid out or set up otherwise: BusyBox, snaps, Nix, and sshd's timeouts.

use crate::lab::*;

#[test]
fn busybox_is_given_only_options_that_it_knows() {
    booted(Server::Own, &[], || {
        serve_fixtures(INSPECT);
        sh("for applet in grep netstat ls cat route; do ln \
            -s /usr/bin/busybox /usr/local/bin/$applet; done");

        let shown = call("grep -r listen /etc/nginx/sites-available").ok();
        assert!(shown.contains("listen 80"), "{shown}");
        assert!(call("netstat -lt").ok().contains("0.0.0.0:22"));
        assert_same_as_plain_ssh(["ls -l /srv/app", "cat /srv/app/config.yml", "route -n"]);
    });
}

#[test]
fn programs_of_snaps_and_nix_profiles_are_found_if_they_are_roots() {
    lab(|| {
        // The lab shares the machine's top folder, so this server gets one of its own with those
        // two folders in it.
        sh("mkdir /run/top; cd /run/top; mkdir snap nix
            for name in bin sbin lib lib64; do ln -s usr/$name .; done
            for name in usr etc var home tmp dev proc sys run; do mkdir $name; \
            mount --rbind /$name $name; done");

        let in_store = "/nix/store/abc-tool";
        sh(&format!(
            "cd /run/top; install -d -m 1775 -g agent nix/store; \
             mkdir -p .{in_store}/{{bin,lib}} snap/bin snap/boxed/7/bin
             cp -L /lib*/ld-linux-[xa]*.so.? .{in_store}/lib/ld.so; \
             echo 'int answer(void) {{ return 42; }}' | \
             cc -shared -xc - -o .{in_store}/lib/libtool.so
             echo 'int answer(void); int main(void) {{ return answer(); }}' |
             cc -xc - -o .{in_store}/bin/tool -L.{in_store}/lib -ltool \
             -Wl,-rpath,{in_store}/lib,--dynamic-linker,{in_store}/lib/ld.so
             mkdir /run/current-system; ln -s {in_store} /run/current-system/sw
             cp /usr/bin/uname snap/boxed/7/bin/boxed; ln -s 7 snap/boxed/current; \
             cp /usr/bin/false /usr/bin/snap
             ln -s /usr/bin/snap snap/bin/boxed; ln -s /usr/bin/snap snap/bin/hollow; \
             cp /usr/bin/uname snap/bin/direct"
        ));
        serve("[commands.any]\nrun = 'tool|boxed|hollow|direct'\nclass = 'read'\n");
        restart_sshd("ChrootDirectory /run/top");

        assert_eq!(
            call("tool"),
            Out {
                status: 42,
                stdout: String::new(),
                stderr: String::new()
            }
        );
        assert_eq!(call("boxed; direct").ok(), "Linux\nLinux\n");
        assert_eq!(call("command -v boxed").ok(), "/snap/bin/boxed\n");
        call("hollow").fails(126, "it is a snap");

        sh(&format!(
            "chown agent /run/top{in_store}/bin/tool /run/top/snap/boxed/7"
        ));
        call("tool").fails(126, "must not control the gate");
        call("boxed").fails(126, "must not control the gate");
    });
}

#[test]
fn a_silent_command_outlasts_sshds_channel_timeout() {
    lab(|| {
        restart_sshd("ChannelTimeout session:*=2s");
        before_enrolment("corvid", &format!("sudo_reads = true\n{INSPECT}"), "");
        admin(&format!("enrol web1 {VIA}")).ok();
        sh("echo text >/var/log/app.log");
        add_host("bare", "--plain");
        let line = "sleep 5; cat /var/log/app.log";
        assert_eq!(plain(line).stdout, "");

        let of_plain_host = agent_command(&["bare", line]).start();
        let of_gate = agent_command(&["web1", line]).start();
        assert_eq!(call_approved(&format!("sudo {line}")).ok(), "text\n");
        assert_eq!(finish(of_gate).ok(), "text\n");
        assert_eq!(finish(of_plain_host).ok(), "text\n");

        // Idle channels are left to close, and the next call opens others.
        eventually("sshd closes them", || pids("-x corvid-gate").is_empty());
        sh("sleep 1.5");
        for host in ["web1", "bare"] {
            assert_eq!(agent(&[host, "cat /var/log/app.log"]).ok(), "text\n");
        }
    });
}
