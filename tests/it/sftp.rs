//! The real scp and sftp, through the proxy and with `-S corvid-ssh`.

use crate::lab::*;

const WAYS: [&str; 2] = ["", "-S corvid-ssh"];

fn copies_both_ways(host_options: &str) {
    serve_proxied(RELEASES_ROLE, host_options);
    sh("ln -s /var/log/syslog /srv/app/current.log; head -c 3M /dev/urandom >/var/log/blob");

    let tree =
        "mkdir -p tree/sub; cp /var/log/blob 'tree/a b'; : >tree/empty; echo x >tree/sub/run; \
         chmod 750 tree/sub/run
         touch -d 2020-02-02 tree/* tree/sub/* tree/sub tree";
    as_agent(tree).ok();

    let listing = |folder: &str| {
        sh(&format!(
            "cd {folder}; find . -printf '%p %m %Ts\\n' | sort; cat */* 'a b' | sha256sum"
        ))
    };

    for way in WAYS {
        let scp = |words: &str| {
            assert_eq!(
                as_agent(&format!("scp {way} {words}")),
                Out {
                    status: 0,
                    stdout: "".into(),
                    stderr: "".into()
                }
            )
        };

        scp("-rp tree web1:/srv/app/releases/");
        scp("-rp web1:/srv/app/releases/tree back");
        let sent = listing("/home/agent/tree");
        assert_eq!(listing("/srv/app/releases/tree"), sent);
        assert_eq!(listing("/home/agent/back"), sent);

        scp("tree/sub/run 'web1:/srv/app/releases/tree/a b'");
        assert_eq!(
            sh("cd /srv/app/releases/tree; cat 'a b'; stat -c %a 'a b'"),
            "x\n644\n"
        );

        scp("web1:/srv/app/current.log 'web1:/var/log/nginx/*.log' back/");
        sh("cd /home/agent/back; cmp current.log /var/log/syslog; \
            cmp access.log /var/log/nginx/access.log");

        let batch = "cd /srv/app/releases\nmkdir new\nput tree/sub/run new/one\n\
            rename new/one new/two\nchmod 600 new/two\nls -ln new\nget new/two back/\nrm new/two\n\
            rmdir new";
        let shown = as_agent(&format!("echo '{batch}' | sftp {way} -b - web1")).ok();
        assert!(
            shown
                .lines()
                .any(|line| line.starts_with("-rw-------") && line.ends_with("two")),
            "{shown}"
        );
        assert_eq!(read("/home/agent/back/two"), "x\n");
        assert!(!exists("/srv/app/releases/new"));

        sh("rm -r /home/agent/back /srv/app/releases/tree");
    }
}

#[test]
fn scp_and_sftp_copy_files_and_trees_both_ways() {
    lab(|| copies_both_ways("--safety free"));
}

#[test]
fn scp_and_sftp_work_on_a_plain_host() {
    lab(|| copies_both_ways("--safety free --plain"));
}

#[test]
fn scp_says_why_it_was_refused_and_an_upload_waits_for_approval() {
    lab(|| {
        serve_proxied(RELEASES_ROLE, "");

        as_agent("echo text >note; ssh-keygen -q -t ed25519 -N '' -f innocent").ok();
        sh("scp plain:/srv/private/canary.txt /tmp/; scp /home/agent/note plain:/srv/app/");

        for way in WAYS {
            let scp = |words: &str| as_agent(&format!("scp {way} {words}"));
            scp("web1:/srv/private/canary.txt .").fails(1, "outside the role's roots");
            scp("web1:/srv/app/canary-link .").fails(1, "outside the role's roots");
            scp("web1:/srv/app/.git/config .").fails(1, "deny pattern `.git`");

            let stderr = scp("web1:/srv/app/absent .")
                .fails(1, "No such file")
                .stderr;
            assert_eq!(stderr.lines().count(), 1, "{stderr}");
            scp("note web1:/srv/app/src/").fails(1, "outside the role's write roots");
            scp("innocent web1:/srv/app/releases/").fails(1, "private key");
            scp("-O note web1:/srv/app/releases/").fails(1, "scp without -O");
            assert_eq!(
                sh("ls /home/agent /srv/app/releases"),
                "/home/agent:\ninnocent\ninnocent.pub\nnote\n\n/srv/app/releases:\n1\n2\n"
            );
        }

        as_agent("scp note web1:/srv/app/releases/").fails(1, "waiting for approval");
        let shown = approve_next();
        let details = shown["details"][0].as_str().unwrap();
        assert!(details.contains("5 bytes, sha256"), "{shown}");
        eventually("it arrives", || exists("/srv/app/releases/note"));
    });
}
