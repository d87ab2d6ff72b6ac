//! `corvid-admin launch`, for an agent that shares the operator's account.

use crate::lab::*;

#[test]
fn a_launched_agent_finds_no_other_way_to_a_server() {
    lab(|| {
        serve("packs = ['inspect']\nread = ['/var/log']\n");
        admin("host set web1 --agent default").ok();
        sh(
            "install -o owner -m 600 /run/lab/plain /run/lab/passphrase /home/owner/; \
             echo log >/var/log/app.log",
        );
        sh("install -D /run/lab/passphrase /run/user/$(id \
            -u owner)/credentials/corvid-broker.service/passphrase");

        let own = |script: &str| {
            let mut shell = command("owner", "/bin/bash");
            shell
                .env("SSH_AUTH_SOCK", "/tmp/keys.sock")
                .env("CORVID_SSH_PASSPHRASE_FILE", "/home/owner/passphrase");
            shell.args(["-ec", &format!("cd; {script}")]).run()
        };

        let prepare = "mkdir .ssh work; cp plain .ssh/id_ed25519; \
            echo 'IdentityFile ~/plain' >.ssh/config; cp /usr/bin/ssh stock
            ssh-agent -a /tmp/keys.sock >/dev/null; ssh-add -q plain; \
            ./stock -fNM -S /tmp/open deploy@127.0.0.1 >/dev/null 2>&1";
        own(prepare).ok();

        let inside = |script: &str| {
            own(&format!(
                "corvid-admin launch -- bash -ec {}",
                shell_words::quote(script)
            ))
        };

        let stock = "./stock -F none -o BatchMode=yes -o StrictHostKeyChecking=no";
        let ways = [
            format!("{stock} -o IdentityAgent=none deploy@127.0.0.1 true"),
            format!("{stock} -o IdentityAgent=none -i plain deploy@127.0.0.1 true"),
            format!("{stock} -o IdentityAgent=/tmp/keys.sock -i /nowhere deploy@127.0.0.1 true"),
            format!("{stock} -S /tmp/open -o PubkeyAuthentication=no deploy@127.0.0.1 true"),
            format!("cat {HOME}/state/vault >/dev/null"),
            format!("cat {HOME}/corvid.toml"),
            format!("test -S {HOME}/operator.sock"),
            "grep -q horse passphrase".into(),
            "cat /run/user/$(id -u)/credentials/corvid-broker.service/passphrase".into(),
            "pgrep -x corvid-broker".into(),
        ];
        for way in &ways {
            own(way).ok();
            assert_ne!(inside(way).status, 0, "{way}");
        }

        inside(&ways[0]).fails(255, "Permission denied (publickey");
        assert_ne!(
            inside("unshare -rm sh -c 'umount .ssh; cat .ssh/id_ed25519'").status,
            0
        );

        let usual = "cd work; ssh web1 id -un >who; scp web1:/var/log/app.log .; \
            echo 'get /var/log/app.log copy' | sftp -qb - web1 >/dev/null; cat who app.log copy";
        assert_eq!(inside(usual).ok(), "deploy\nlog\nlog\n");
        assert_eq!(read("/home/owner/work/who"), "deploy\n");
        assert_eq!(inside("exit 7").status, 7);

        let lasting = command("owner", "/usr/bin/corvid-admin")
            .args([
                "launch",
                "sh",
                "-c",
                &format!(
                    "touch /tmp/in; until [ -e /tmp/go ]; do sleep .1; done; ssh web1 id -un; \
                     find {HOME} ! -type d"
                ),
            ])
            .current_dir("/tmp")
            .start();

        eventually("it is inside", || exists("/tmp/in"));
        admin("stop").ok();
        admin("start").ok();
        sh("touch /tmp/go");
        assert_eq!(
            finish(lasting).ok(),
            format!("deploy\n{HOME}/agent/broker.sock\n")
        );
    });
}

#[test]
fn a_launched_agent_has_its_terminal_and_cannot_type_into_it() {
    lab(|| {
        init();

        // Where the kernel has TIOCSTI switched off, the call still gets as far as its EIO.
        let probe = "import fcntl, termios\n\
            try:\n  fcntl.ioctl(open('/dev/tty'), termios.TIOCSTI, b' ')\n\
            except PermissionError:\n  print('barred')\nexcept OSError:\n  pass\n\
            print('tty', open('/dev/tty').isatty())";
        std::fs::write("/tmp/probe.py", probe).unwrap();

        let at_terminal = |prefix: &str| {
            sh_as(
                "owner",
                &format!("cd; script -qec '{prefix} python3 /tmp/probe.py' /dev/null"),
            )
            .ok()
        };

        assert_eq!(at_terminal("").trim(), "tty True");
        assert_eq!(
            at_terminal("corvid-admin launch --"),
            "barred\r\ntty True\r\n"
        );
    });
}

#[test]
fn where_user_namespaces_are_limited_launch_names_the_cause_and_the_fix() {
    lab(|| {
        init();
        let launch = || sh_as("owner", "cd; corvid-admin launch -- echo started");
        assert_eq!(launch().ok(), "started\n");

        // In a changed root the kernel refuses a user namespace, as AppArmor does. This kernel has
        // no AppArmor to set.
        sh("mkdir /run/top; mount --rbind / /run/top; \
            mount -t tmpfs tmpfs /run/top/proc/sys/kernel
            cp /proc/sys/kernel/overflow?id /run/top/proc/sys/kernel/");

        let limited = || {
            sh_as(
                "root",
                "chroot --userspec owner /run/top corvid-admin launch -- echo started",
            )
        };

        limited().fails(1, "it needs user namespaces");

        sh("echo 1 >/run/top/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
        let refused = limited().fails(1, "AppArmor lets only listed programs");
        assert!(
            refused
                .stderr
                .contains("profile corvid-admin \"/usr/bin/corvid-admin\""),
            "{refused:?}"
        );
        assert_eq!(refused.stdout, "");
    });
}

#[test]
fn a_launched_agent_reaches_no_later_tmux_no_other_terminal_and_no_key_however_it_is_named() {
    lab(|| {
        serve("packs = ['inspect']\n");

        let own = |script: &str| sh_as("owner", &format!("cd; {script}"));
        own("mkdir -p .ssh keys work; \
             for name in by-host by-variable included; \
             do ssh-keygen -q -N '' -t ed25519 -f keys/$name; done
             printf 'Include ~/more.conf\\nIdentityFile ~/keys/by-%%h\\nIdentityFile \
             ${HOME}/keys/by-variable\\n' >.ssh/config
             echo 'IdentityFile \"%d/keys/included\"' >more.conf")
        .ok();

        let ways = "tmux list-sessions; ls /dev/pts/[0-9]*; grep -l PRIVATE ~/keys/*";
        let script = format!("touch /tmp/in; until [ -e /tmp/go ]; do sleep .1; done; {ways}");
        let mut launch = command("owner", "/usr/bin/corvid-admin");
        let inside = launch
            .args(["launch", "sh", "-c", &script])
            .current_dir("/home/owner/work")
            .start();
        eventually("it is inside", || exists("/tmp/in"));

        own("tmux new-session -d sleep 60").ok();
        assert_eq!(own(ways).ok().lines().count(), 5);
        sh("touch /tmp/go");
        assert_eq!(finish(inside).stdout, "");

        admin("host set web1 --agent default").ok();
        let examined = admin("doctor").stdout;
        for key in ["by-host", "by-variable", "included"] {
            assert!(examined.contains(&format!("keys/{key}")), "{examined}");
        }
    });
}
