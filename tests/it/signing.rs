//! The login key alone buys reads only, and root is reached only through the root stage.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use corvid::core::policy::Class;
use corvid::core::wire::frame::{self, MAX_FRAME};
use corvid::core::wire::link::{Call, FromGate, Input, OPEN, ToGate};
use corvid::core::wire::statement::{Addressee, Purpose, Signature, Statement};
use corvid::core::wire::{CallId, Ending, Outcome};
use ed25519_dalek::{Signer, SigningKey};
use sha2::{Digest, Sha256};

use crate::lab::*;

/// A link opened by someone who has the login key, and here also a signer's key to show what a good
/// call is.
struct Link {
    child: Child,
    from: BufReader<ChildStdout>,
    challenge: [u8; 32],
}

fn signer() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

fn trust_signer() {
    let blob = [
        b"\0\0\0\x0bssh-ed25519\0\0\0\x20",
        &signer().verifying_key().to_bytes()[..],
    ]
    .concat();
    fs::write(
        "/etc/corvid-ssh/signers",
        format!(
            "\u{feff}# ours\r\nssh-ed25519 {} test\r\n",
            data_encoding::BASE64.encode(&blob)
        ),
    )
    .unwrap();
    fs::write(ROLE, writing_role()).unwrap();
    allow_sudo();
}

impl Link {
    fn open(command: &mut Command) -> Link {
        let mut child = command.stdin(Stdio::piped()).start();
        let mut from = BufReader::new(child.stdout.take().unwrap());
        from.skip_until(b'\n').unwrap();

        let Some(FromGate::Hello(hello)) = frame::read(&mut from, MAX_FRAME).unwrap() else {
            panic!("{:?}", finish(child))
        };
        Link {
            child,
            from,
            challenge: hello.challenge,
        }
    }

    fn signed(&self, line: &str, class: Class, input: &str) -> Call {
        self.signed_for(
            &fingerprint("/run/lab/host.pub"),
            "deploy",
            line,
            class,
            input,
        )
    }

    fn signed_for(
        &self,
        server: &str,
        account: &str,
        line: &str,
        class: Class,
        input: &str,
    ) -> Call {
        let input = Input::Hashed {
            length: input.len() as u64,
            sha256: Sha256::digest(input).into(),
        };
        let call = Call::new(CallId::random(), line, class, input, Duration::from_secs(9));

        let to = Addressee {
            server: server.into(),
            account: account.into(),
        };
        let statement = Statement {
            purpose: Purpose::to_run(&call),
            to: &to,
            challenge: &self.challenge,
            id: call.id,
        };
        let bytes = signer().sign(&statement.bytes()).to_vec().into();
        Call {
            signature: Some(Signature { to, bytes }),
            ..call
        }
    }

    fn send(&mut self, call: &Call, input: &str) -> Ending {
        let to = self.child.stdin.as_mut().unwrap();
        frame::write(to, &ToGate::Call(call.clone())).unwrap();
        frame::write(
            to,
            &ToGate::Input(call.id, input.as_bytes().to_vec().into()),
        )
        .unwrap();

        loop {
            if let FromGate::End(_, ending) =
                frame::read(&mut self.from, MAX_FRAME).unwrap().unwrap()
            {
                return ending;
            }
        }
    }

    #[track_caller]
    fn refuses(&mut self, call: &Call, input: &str, reason: &str) {
        let ending = self.send(call, input);
        assert_eq!(ending.outcome, Outcome::Refused, "{ending:?}");
        assert!(
            ending.message.as_ref().unwrap().contains(reason),
            "{ending:?}"
        );
    }
}

#[test]
fn an_unsigned_read_cannot_use_up_the_id_of_a_write() {
    lab(|| {
        trust_signer();
        let mut link = Link::open(ssh_command("stolen").arg(format!("{OPEN} 2")));
        let write = link.signed("tee -a /srv/data/log", Class::Write, "one\n");

        let usurper = Call {
            line: "uptime".into(),
            signature: None,
            ..write.clone()
        };
        link.refuses(&usurper, "one\n", "allows only reads");

        assert_eq!(link.send(&write, "one\n").status, Some(0));
    });
}

#[test]
fn a_replayed_altered_or_wrong_class_signature_is_refused() {
    lab(|| {
        trust_signer();

        let [mut link, mut other] =
            [(); 2].map(|()| Link::open(ssh_command("stolen").arg(format!("{OPEN} 2"))));
        let good = link.signed("tee -a /srv/data/log", Class::Write, "one\n");
        let not_for_this = "not a known signer's for this call";
        other.refuses(&good, "one\n", not_for_this);
        link.refuses(
            &Call {
                signature: None,
                ..good.clone()
            },
            "one\n",
            "allows only reads",
        );
        link.refuses(
            &Call {
                line: "tee -a /srv/data/other".into(),
                ..good.clone()
            },
            "one\n",
            not_for_this,
        );
        link.refuses(
            &Call {
                id: CallId::random(),
                ..good.clone()
            },
            "one\n",
            not_for_this,
        );
        link.refuses(
            &Call {
                input: Input::Streamed,
                ..good.clone()
            },
            "two\n",
            not_for_this,
        );
        link.refuses(
            &Call {
                class: Class::Admin,
                ..good.clone()
            },
            "one\n",
            not_for_this,
        );
        link.refuses(&good, "two\n", "not the content that was signed");
        link.refuses(
            &link.signed("mkdir /srv/data/d", Class::Write, "x"),
            "x",
            "gives this the class admin",
        );
        assert_eq!(sh("ls /srv/data"), "");
        assert_eq!(link.send(&good, "one\n").exit_code(), 0);
        link.refuses(&good, "one\n", "at most once");
        assert_eq!(read("/srv/data/log"), "one\n");

        let id = CallId::random();
        frame::write(link.child.stdin.as_mut().unwrap(), &ToGate::Query(id, None)).unwrap();
        assert!(matches!(
            frame::read(&mut link.from, MAX_FRAME),
            Ok(Some(FromGate::End(
                _,
                Ending {
                    outcome: Outcome::Unknown,
                    ..
                }
            )))
        ));
        assert!(!exists(
            &RECORD.replace("record.jsonl", &format!("calls/{id}"))
        ));
    });
}

#[test]
fn a_signature_for_another_server_account_or_purpose_is_refused() {
    lab(|| {
        trust_signer();
        let mut link = Link::open(ssh_command("stolen").arg(format!("{OPEN} 2")));
        sh("ssh-keygen -q -t ed25519 -N '' -f /run/lab/hostile");
        let own = fingerprint("/run/lab/host.pub");
        let hostile = fingerprint("/run/lab/hostile.pub");
        let touch = |link: &Link, server: &str, account| {
            link.signed_for(server, account, "touch /srv/data/a", Class::Write, "x")
        };

        // A hostile server shows this link's challenge as its own, and passes on what the broker
        // signs for it.
        let mut relayed = touch(&link, &hostile, "deploy");
        link.refuses(&relayed, "x", "this gate does not know that as its own");

        relayed
            .signature
            .as_mut()
            .unwrap()
            .to
            .server
            .clone_from(&own);
        link.refuses(&relayed, "x", "not a known signer's for this call");
        link.refuses(
            &touch(&link, &own, "root"),
            "x",
            "signed for the account root",
        );
        link.refuses(
            &Call {
                paths: Some([0; 32]),
                ..touch(&link, &own, "deploy")
            },
            "x",
            "not a known signer's",
        );

        let mut only_to_resolve = touch(&link, &own, "deploy");
        let to = Addressee {
            server: own,
            account: "deploy".into(),
        };
        let purpose = Purpose::to_resolve(&only_to_resolve);
        let statement = Statement {
            purpose,
            to: &to,
            challenge: &link.challenge,
            id: only_to_resolve.id,
        }
        .bytes();
        only_to_resolve.signature = Some(Signature {
            to,
            bytes: signer().sign(&statement).to_vec().into(),
        });
        link.refuses(&only_to_resolve, "x", "not a known signer's");
        assert!(!exists("/srv/data/a"));

        fs::write("/etc/corvid-ssh/identity", format!("{hostile}\r\n")).unwrap();
        assert_eq!(
            link.send(&touch(&link, &hostile, "deploy"), "x")
                .exit_code(),
            0
        );
    });
}

#[test]
fn a_stolen_login_key_reads_only() {
    lab(|| {
        serve_with(&writing_role(), "--safety free");
        allow_sudo();

        stolen("uptime").ok();
        for line in [
            "touch /srv/data/a",
            "uptime && mkdir /srv/data/a",
            "sudo touch /srv/data/a",
        ] {
            let stdout = stolen(line)
                .fails(126, "the login key alone allows only reads")
                .stdout;
            assert_eq!(stdout, "");
        }

        assert!(!exists("/srv/data/a"));
        call("touch /srv/data/a").ok();
        fs::write("/etc/corvid-ssh/signers", "").unwrap();
        call("touch /srv/data/b").fails(126, "corvid-admin signer");

        fs::write(
            ROLE,
            format!("allow_unsigned_writes = true\n{}", writing_role()),
        )
        .unwrap();
        sh(
            "ssh stolen touch /srv/data/b; echo text | ssh stolen 'sudo touch /srv/data/c; \
             tee -a /srv/data/d'",
        );
        assert_eq!(
            sh("cd /srv/data; stat -c '%n %U %s' *"),
            "a deploy 0\nb deploy 0\nc root 0\nd deploy 5\n"
        );
    });
}

#[test]
fn sudo_runs_through_one_fixed_line_and_only_its_own_commands_are_root() {
    lab(|| {
        serve_with(
            &format!("sudo_reads = true\n{}", writing_role()),
            "--safety free",
        );
        configure("safety", "waive_admin = true\nsafety");

        call("sudo touch /srv/data/a").fails(
            255,
            &format!("deploy ALL=(root) NOPASSWD: {FORCED} --root-for deploy"),
        );

        allow_sudo();
        call("cd /srv/data && sudo touch a && touch b").ok();
        assert_eq!(
            sh("stat -c %U:%G /srv/data/{a,b}"),
            "root:root\ndeploy:deploy\n"
        );

        sh(
            "mkdir /srv/app; cd /srv/app; echo private | tee root-only .env >/root/outside; \
             chmod 600 root-only",
        );
        let cat = |sudo: &str, path: &str| call(&format!("{sudo} perl -e 'print <>' {path}"));
        assert_eq!(cat("sudo -n", "/srv/app/root-only").ok(), "private\n");
        assert_eq!(cat("sudo true;", "/srv/app/root-only").stdout, "");
        cat("sudo", "< /srv/app/root-only").fails(1, "Permission denied");
        cat("sudo", "/root/outside").fails(126, "outside the role's roots");

        let deeds = [
            "open(F, q(/etc/shadow))",
            "open(F, q(>>), q(/srv/data/a))",
            "chmod 0, q(/srv/data/a)",
            "$< = 1; $< == 1",
            "open(F, q(/proc/1/environ))",
        ];
        for deed in deeds {
            let line = format!("perl -e 'print((do {{ {deed} }}) ? 1 : 0)'");
            assert_eq!(sh(&line), "1", "{deed}");
            assert_eq!(call(&format!("sudo {line}")).ok(), "0", "{deed}");
        }

        let entry = json_lines(&read("/var/lib/corvid-gate/record.jsonl")).remove(0);
        assert_eq!(entry["mode"], "root");
        assert_eq!(entry["user"], "deploy");
        assert!(
            entry["peer"].as_str().unwrap().starts_with("127.0.0.1"),
            "{entry}"
        );
    });
}

#[test]
fn the_root_stage_verifies_a_signature_before_it_parses_the_line() {
    lab(|| {
        trust_signer();
        let mut stage = Link::open(ssh_command("stolen").arg(format!("{OPEN} 2 root")));
        let signed = stage.signed("sudo touch '/srv/data/a", Class::Admin, "x");

        let unsigned = Call {
            id: CallId::random(),
            signature: None,
            ..signed.clone()
        };
        stage.refuses(&unsigned, "x", "this call is not signed");

        let altered = Call {
            id: CallId::random(),
            ..signed.clone()
        };
        stage.refuses(&altered, "x", "not a known signer's");

        stage.refuses(&signed, "x", "this quote is never closed");
    });
}

#[test]
fn the_root_stage_trusts_nothing_from_the_account() {
    lab(|| {
        trust_signer();

        let stage = || {
            let mut sudo = command("deploy", "/usr/bin/sudo");
            sudo.arg("-n")
                .args(FORCED.split(' '))
                .args(["--root-for", "deploy"])
                .env("SSH_ORIGINAL_COMMAND", "sudo touch /srv/data/env");
            Link::open(&mut sudo)
        };

        sh_as(
            "deploy",
            "sudo -n /usr/bin/corvid-gate --role /tmp/mine.toml --root-for deploy",
        )
        .fails(1, "password is required");
        sh_as("deploy", &format!("{FORCED} --root-for deploy")).fails(255, "not root");

        let mut first = stage();
        let mut second = stage();
        let good = first.signed("sudo touch /srv/data/a", Class::Admin, "x");
        second.refuses(&good, "x", "not a known signer's");
        second.refuses(
            &Call {
                signature: None,
                ..good.clone()
            },
            "x",
            "allows only reads",
        );

        for file in [ROLE, "/etc/corvid-ssh/signers"] {
            sh(&format!("chown deploy {file}"));
            first.refuses(&good, "x", "must not control the gate");
            sh(&format!("chown root {file}"));
        }

        assert_eq!(sh("ls /srv/data"), "");
        assert_eq!(first.send(&good, "x").exit_code(), 0);
        assert_eq!(sh("ls /srv/data"), "a\n");
    });
}
