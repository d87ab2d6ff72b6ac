//! Input past each stated limit, under a cap on memory and on processor time.

use crate::lab::*;

#[test]
fn input_past_a_limit_is_refused_by_name_under_a_cap() {
    lab(|| {
        serve_freely("");

        admin("stop").ok();
        sh_as(
            "owner",
            "ulimit -d 400000 -t 60; \
             CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase corvid-admin start",
        )
        .ok();

        let broker = pids("-x corvid-broker")[0];
        sh("truncate -s 9G /tmp/huge /tmp/huge.toml");
        let endless = "tr '\\0' x </dev/zero |";
        let hello = concat!(
            r#"echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"#,
            r#""protocolVersion":"2025-11-25","capabilities":{},"#,
            r#""clientInfo":{"name":"t","version":"1"}}}'"#
        );
        let cases = [
            ("agent", "corvid-ssh web1 echo $(seq 20000)".into(), "32768"),
            (
                "agent",
                "corvid-ssh web1 echo $(seq 60000)".into(),
                "over the limit",
            ),
            (
                "agent",
                "corvid-ssh web1 'echo {1..999999999}'".into(),
                "2048",
            ),
            (
                "agent",
                format!("corvid-ssh web1 'echo {}'", "{a,b}".repeat(40)),
                "2048",
            ),
            (
                "agent",
                format!("corvid-ssh web1 '{}'", "true;".repeat(65)),
                "64",
            ),
            (
                "agent",
                "corvid-ssh --put web1 huge /srv/out/x".into(),
                "the limit is 50000000",
            ),
            (
                "agent",
                format!("{endless} corvid-ssh --write web1 /srv/out/x"),
                "over the limit of 4194304",
            ),
            (
                "agent",
                format!("{endless} corvid-ssh --detach web1 wc -c"),
                "over the limit of 67108864",
            ),
            (
                "agent",
                format!("{endless} corvid-ssh --propose web1 - --reason r"),
                "under 8192 bytes",
            ),
            (
                "agent",
                format!("{endless} corvid-ssh -s web1 sftp"),
                "over the limit of 262144",
            ),
            (
                "agent",
                format!("{endless} corvid-ssh --proxy web1"),
                "no SSH client spoke",
            ),
            (
                "agent",
                format!("({hello}; tr '\\0' x </dev/zero) | corvid-ssh --mcp"),
                "over the limit of 33554432",
            ),
            (
                "agent",
                "scp -S corvid-ssh huge web1:/srv/out/x".into(),
                "over the limit of 50000000",
            ),
            (
                "owner",
                "corvid-admin policy check /tmp/huge.toml".into(),
                "at most 8388608 bytes",
            ),
            (
                "owner",
                "CORVID_SSH_PASSPHRASE_FILE=/dev/zero corvid-admin status".into(),
                "over 4096 bytes",
            ),
            (
                "owner",
                format!("{endless} corvid-admin secret add x"),
                "limit of 64 KiB",
            ),
            (
                "root",
                "corvid-gate install --user deploy --role /tmp/huge.toml".into(),
                "8388608 bytes",
            ),
        ];
        for (user, script, reason) in cases {
            let capped = format!(
                "cd /tmp; ulimit -d 200000 -t 20; \
                 export CORVID_SSH_PASSPHRASE_FILE=/run/lab/passphrase; {script}"
            );
            let refused = sh_as(user, &capped);
            assert_ne!(refused.status, 0, "{script}: {refused:#?}");
            assert!(refused.stderr.contains(reason), "{script}: {refused:#?}");
            assert!(refused.stderr.len() < 2000, "{script}: {refused:#?}");
        }

        assert_eq!(call("ls /srv/out").ok(), "");
        assert_eq!(pids("-x corvid-broker"), vec![broker]);
    });
}
