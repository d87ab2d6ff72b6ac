//! Credentials: imported as people have them, sealed on disk, and out of reach in memory.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::lab::*;

const PASSWORD: &str = "a pässword w1th spaces";

/// How many times something stands in a process's writable memory.
#[derive(Default)]
struct Copies {
    /// In pages that are locked, and left out of core dumps.
    guarded: usize,
    exposed: usize,
}

fn copies_in_memory(pid: i32, needle: &[u8]) -> Copies {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = read(&format!("/proc/{pid}/smaps"));

    // A mapping's first line has its range, and its last has its flags.
    let mut copies = Copies::default();
    let mut found = 0;
    for line in maps.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let is_writable = words.get(1).is_some_and(|mode| mode.starts_with("rw"));

        if is_writable && let Some((start, end)) = words[0].split_once('-') {
            let [start, end] =
                [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).unwrap();
            found = bytes
                .windows(needle.len())
                .filter(|window| window[0] == needle[0] && *window == needle)
                .count();
        } else if words[0] == "VmFlags:" {
            if words.contains(&"lo") && words.contains(&"dd") {
                copies.guarded += found;
            } else {
                copies.exposed += found;
            }
            found = 0;
        }
    }

    copies
}

fn add_password_host() {
    sh(&format!("echo 'deploy:{PASSWORD}' | chpasswd"));
    restart_sshd(&format!(
        "Match User deploy\nForceCommand {FORCED}\nDisableForwarding yes"
    ));

    let words = format!(
        "host add web2 deploy@127.0.0.1 --host-key {} --role web --agent bot --password-env PW",
        fingerprint("/run/lab/host.pub")
    );
    let shown = admin_command(&words).env("PW", PASSWORD).run().ok();
    assert!(shown.contains("Match User deploy"), "{shown}");
}

#[test]
fn keys_are_imported_in_every_format_however_they_were_pasted() {
    lab(|| {
        serve(PERL);

        let makers = [
            ("ssh-keygen -q -t ed25519 -N '' -f k", false),
            ("ssh-keygen -q -t ed25519 -N secret -f k", true),
            ("ssh-keygen -q -t ecdsa -b 521 -N '' -f k", false),
            ("ssh-keygen -q -t ecdsa -m PEM -N '' -f k", false),
            ("ssh-keygen -q -t ecdsa -m PEM -N secret -f k", true),
            (
                "ssh-keygen -q -t ecdsa -b 384 -m PKCS8 -N secret -f k",
                true,
            ),
            ("ssh-keygen -q -t rsa -b 2048 -N '' -f k", false),
            ("ssh-keygen -q -t rsa -b 2048 -m PEM -N secret -f k", true),
            ("ssh-keygen -q -t rsa -b 2048 -m PKCS8 -N '' -f k", false),
            (
                "openssl genrsa -traditional -aes256 -passout pass:secret -out k 2048",
                true,
            ),
            (
                "openssl genrsa -traditional -des3 -passout pass:secret -out k 2048",
                true,
            ),
            ("openssl ecparam -genkey -name prime256v1 -out k", false),
            ("openssl genpkey -algorithm ed25519 -out k", false),
        ];

        let pastings = [
            "cat",
            "sed 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/'",
            "tr '\\n' ' '",
            "tr -d '\\n'",
        ];
        for (number, (maker, has_passphrase)) in makers.into_iter().enumerate() {
            sh_as(
                "owner",
                &format!(
                    "cd; rm -f k k.pub; {maker}; cat k | {} >pasted; cp pasted copy",
                    pastings[number % 4]
                ),
            )
            .ok();

            let import = "host set web1 --key-file /home/owner/pasted";
            if has_passphrase {
                admin(import).fails(1, "the key has a passphrase");
                admin_command(&format!("{import} --key-passphrase-env P"))
                    .env("P", "wrong")
                    .run()
                    .fails(1, "check its passphrase");
            }
            let words = if has_passphrase {
                format!("{import} --key-passphrase-env P")
            } else {
                import.into()
            };
            assert_eq!(
                admin_command(&words).env("P", "secret").run().stderr,
                "",
                "{maker}"
            );

            let public = admin("host key web1").ok();
            if exists("/home/owner/k.pub") {
                assert_eq!(
                    public.split(' ').nth(1),
                    read("/home/owner/k.pub").split(' ').nth(1)
                );
            }
            fs::write(KEYS, format!("restrict,command=\"{FORCED}\" {public}")).unwrap();
            call("uptime").ok();
        }

        admin("host set web1 --key-file /run/lab/host.pub").fails(1, "this is a public key");
        admin("host remove web1").ok();
        assert_eq!(
            read("/home/owner/pasted"),
            read("/home/owner/copy"),
            "the user's key file is left alone"
        );
    });
}

#[test]
fn a_password_logs_in_and_is_never_an_argument() {
    lab(|| {
        serve(PERL);
        add_password_host();

        agent(&["web2", "uptime"]).ok();
        let mistake =
            admin("host set web2 --password-env hunter2-by-mistake").fails(1, "not the secret");
        assert!(!mistake.stderr.contains("hunter2"));
        admin("host key web2").fails(1, "logs in with a password");
    });
}

#[test]
fn no_secret_is_in_the_clear_on_disk_or_in_unlocked_memory() {
    lab(|| {
        serve(PERL);
        add_password_host();

        sh_as(
            "owner",
            "cd; openssl genpkey -algorithm ed25519 -out k; \
             openssl pkey -in k -outform DER -out k.der",
        )
        .ok();

        let seed = fs::read("/home/owner/k.der").unwrap().split_off(16);
        add_host("web3", "--key-file /home/owner/k");

        for host in ["web2", "web3"] {
            agent(&[host, "uptime"]).ok();
        }

        let broker = pids("-x corvid-broker")[0];
        assert!(
            copies_in_memory(broker, b"127.0.0.1").exposed > 0,
            "the scan reads the broker's heap"
        );

        let of_passphrase = copies_in_memory(broker, PASSPHRASE.as_bytes());
        assert_eq!(of_passphrase.guarded, 0);
        assert_eq!(of_passphrase.exposed, 0);

        let of_seed = copies_in_memory(broker, &seed);
        assert_eq!(of_seed.guarded, 1, "only the masker's copy");
        assert_eq!(of_seed.exposed, 0);
        assert_eq!(copies_in_memory(broker, PASSWORD.as_bytes()).exposed, 0);

        let shown = admin("host list --json").ok()
            + &admin("status --json").ok()
            + &admin("audit --json").ok();
        let stored = sh(&format!(
            "find {HOME} -type f -exec cat {{}} +; journalctl -qa"
        ));
        for secret in [PASSWORD, PASSPHRASE, "PRIVATE KEY"] {
            assert!(!shown.contains(secret), "{secret}");
            assert!(!stored.contains(secret), "{secret}");
        }

        assert_eq!(
            sh(&format!(
                "stat -c %a {HOME}/state {HOME}/state/vault; \
                 grep -c web3 {HOME}/state/vault || true"
            )),
            "700\n600\n0\n"
        );
    });
}

#[test]
fn the_operators_own_account_gets_no_key_from_proc() {
    lab(|| {
        serve(PERL);

        let other = command("owner", "/usr/bin/sleep").arg("60").start();
        let look = |pid, what| sh_as("owner", &format!("head -c0 </proc/{pid}/{what}"));
        for what in ["mem", "environ", "maps"] {
            look(other.id() as i32, what).ok();
            look(pids("-x corvid-broker")[0], what).fails(1, "Permission denied");
        }

        assert!(
            !read(&format!("/proc/{}/environ", pids("-x corvid-broker")[0])).contains("PASSPHRASE")
        );
    });
}

#[test]
fn changing_a_hosts_address_port_user_or_pin_detaches_its_credential_and_stops_its_calls() {
    lab(|| {
        serve(PERL);

        let pin = fingerprint("/run/lab/host.pub");
        let other_pin = fingerprint("/run/lab/plain.pub");
        let changes = [
            (
                "set web1 --address localhost".into(),
                "set web1 --address 127.0.0.1".into(),
            ),
            ("set web1 --port 23".into(), "set web1 --port 22".into()),
            (
                "set web1 --user agent".to_string(),
                "set web1 --user deploy".to_string(),
            ),
            (
                format!("repin web1 --host-key {other_pin}"),
                format!("repin web1 --host-key {pin}"),
            ),
        ];
        for (change, undo) in changes {
            let running = agent_command(&["web1", "sleep 50"]).start();
            eventually("it starts", || !pids("-x sleep").is_empty());
            assert!(admin(&format!("host {change}")).ok().contains("detached"));
            finish(running).fails(255, "cancelled");
            assert!(pids("-x sleep").is_empty());

            admin(&format!("host {undo}")).ok();
            call("uptime").fails(255, "is detached");
            admin("host set web1 --keep-credential").ok();
            call("uptime").ok();
        }

        configure("address = \"127.0.0.1\"", "address = \"localhost\"");
        call("uptime").fails(255, "is detached");
    });
}

#[test]
fn removing_a_host_deletes_its_secrets() {
    lab(|| {
        serve(PERL);

        let key = admin("host key web1").ok();
        admin("host remove web1").ok();
        call("uptime").fails(255, "there is no host");

        add_host("web1", "");
        assert_ne!(admin("host key web1").ok(), key);
    });
}

#[test]
fn the_passphrase_can_change_and_nothing_is_lost() {
    lab(|| {
        serve(PERL);

        let signer = admin("signer").ok();
        fs::write("/run/lab/new", "\u{feff}another long one\r\n").unwrap();
        admin_command("passphrase")
            .env("CORVID_SSH_NEW_PASSPHRASE_FILE", "/run/lab/new")
            .run()
            .ok();
        admin("stop").fails(1, "wrong passphrase");

        kill("-x corvid-broker");
        admin("start").fails(1, "wrong passphrase");

        fs::write("/run/lab/passphrase", "another long one").unwrap();
        admin("start").ok();
        call("uptime").ok();
        assert_eq!(admin("signer").ok(), signer);
        admin("audit verify").ok();
    });
}

#[test]
fn a_vault_that_is_damaged_or_too_new_is_refused_and_left_alone() {
    lab(|| {
        serve(PERL);

        admin("stop").ok();
        admin("init").fails(1, "exists already");

        let path = format!("{HOME}/state/vault");
        let good = fs::read(&path).unwrap();
        for (at, reason) in [
            (0, "not a vault"),
            (12, "has format 3"),
            (good.len() - 40, "is damaged"),
        ] {
            let mut bad = good.clone();
            bad[at] ^= 2;
            fs::write(&path, &bad).unwrap();
            admin("start").fails(1, reason);
            assert_eq!(fs::read(&path).unwrap(), bad);
        }
    });
}

#[test]
fn a_kill_in_the_middle_of_a_change_leaves_the_vault_whole() {
    lab(|| {
        serve(PERL);

        // strace kills the broker as it enters each step of writing the file and the vault in turn.
        for (call_name, nth) in [
            ("fdatasync", 1),
            ("fsync", 1),
            ("rename", 1),
            ("fsync", 3),
            ("rename", 2),
            ("fsync", 4),
        ] {
            let broker = pids("-x corvid-broker")[0];
            let inject = format!("inject={call_name}:signal=KILL:when={nth}");
            let tracer = command("root", "/usr/bin/strace")
                .args(["-o/dev/null", "-e", &inject, "-p", &broker.to_string()])
                .start();
            eventually("it is traced", || {
                !read(&format!("/proc/{broker}/status")).contains("TracerPid:\t0")
            });
            admin(&format!("host set web1 --label {call_name}{nth}"))
                .fails(1, "closed the session");
            finish(tracer);
            admin("start").ok();
            call("uptime").ok();
        }

        assert_eq!(admin("host list --json").json()[0]["label"], "fsync4");
        admin("audit verify").ok();
    });
}
