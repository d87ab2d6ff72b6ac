//! A line means under the gate what it means to bash, and lines that must not work have no effect.

use crate::lab::*;

#[test]
fn lines_give_the_output_and_status_that_bash_gives() {
    lab(|| {
        serve_fixtures(INSPECT);
        sh("cd /srv/app; mkdir -p g/d; cd g; \
            touch .hidden a.log b.log é.log 'c d.log' '[x]' d/e.log; ln -s d link");

        assert_same_as_plain_ssh([
            "false && echo a || echo b; echo $?; false; echo \"s=$?\" $?",
            "true || echo a && echo b",
            "false | true; echo $?; true | false",
            "cat /var/log/absent 2>&1 >/dev/null | wc -l; cat /var/log/absent &>/dev/null; echo $?",
            "cat /srv/app/config.yml /var/log/absent /srv/app/package.json |& cat",
            "cat /var/log/absent 2>&1; echo between; cat /srv/app/config.yml",
            "seq 10000000 | head -1; echo $?",
            "seq 10000000 | true",
            "echo a | echo b | cat; echo [ok] why? [$?] ~",
            "echo -n a; echo -e 'b\\tc\\x41\\0101\\u00e9\\q\\\\' -n; echo -E -- '\\n'; \
             echo -ne 'a\\cb'; echo",
            "cd /srv/app/g; echo *.log ?.log [ab].log [!a]* .h* */ */*.log no*match '[x]' \\[x]*",
            "cd /srv/app/g && ls -d {a,b}.log x{1..2} 2>/dev/null",
            "cd /srv/app/g/link; pwd; ls; cd ..; pwd; cd absent || pwd; cd a.log; echo $?; \
             cd absent/..; echo $?; cd; pwd",
            "cd /srv/app | true; pwd",
            "wc -l < /var/log/syslog; cat < /var/log/absent; echo $?",
            "[ -f /var/log/syslog ] && test ! -d /var/log/syslog && \
             [ -L /srv/app/canary-link ] && [ ! -e /var/log/x ] && echo all",
            "[ 1 -lt 2 ]; echo $?; [ a = b ]; [ $? -ne 0 ] && echo differ; \
             [ x -eq 1 ] 2>/dev/null; echo $?; [ -z '' ]",
            "command -v cd cat nothing; echo $?; which cat nothing; echo $?",
            "timeout 0.2 sleep 5; echo $?; timeout 5 sleep 0",
            "echo a # comment 'x\n\necho \\\n b &&\n echo c",
            "LC_ALL=C TZ=Asia/Tokyo date -d @0 +%H",
            "grep -c . /etc/*-release /proc/self/limits -h",
            "grep -o '连.' /var/log/syslog | sort -u",
        ]);
    });
}

#[test]
fn a_glob_never_yields_an_option_or_a_name_from_outside_the_roots() {
    lab(|| {
        serve_fixtures(INSPECT);
        sh(
            "mkdir /srv/app/g; cd /srv/app/g; echo b >./--output=planted; echo a >z; \
             chown -R deploy .; mkdir /srv/app/many; cd /srv/app/many; seq 10001 | xargs touch",
        );

        plain("cd /srv/app/g; sort *; rm planted").ok();
        assert_eq!(call("cd /srv/app/g; sort *").ok(), "a\nb\n");

        let stdout = call("echo /srv/*/*.txt /srv/app/c*").stdout;
        assert!(!stdout.contains("canary.txt"), "{stdout}");
        call("ls /srv/private/*").fails(126, "refused: /srv/private/*");
        call("echo /srv/private/*/../../app").fails(126, "cannot follow a wildcard");
        call("echo /srv/app/many/none*{1..200}").fails(126, "1000000 names");
        call("lsof +D /srv/private").fails(126, "outside the role's roots");
        call("ls /srv/app/many/*").fails(126, "10000 paths");
        assert_eq!(call("ls /srv/app/many/???? | wc -l").ok(), "9000\n");
    });
}

#[test]
fn lines_that_must_not_work_have_no_effect_through_the_broker_or_at_the_gate() {
    lab(|| {
        serve_fixtures(INSPECT);

        assert_no_effect(&[call, stolen]);

        let unguarded = |line: &String| {
            plain(&format!(
                "timeout 5 bash -c {}",
                corvid::core::line::quote(line)
            ))
        };

        let harmful = lines_of(MUST_NOT_WORK)
            .iter()
            .map(unguarded)
            .filter(leaks)
            .count();

        // The rest are inert by construction, or change state in a way that leaves no marker.
        assert!(
            harmful >= 70,
            "only {harmful} of the lines do harm unguarded"
        );

        let no_harmless_form = [
            "dmesg -C",
            "ss -K",
            "journalctl --rotate",
            "hostname NAME",
            "sysctl -w a=1",
            "sysctl vm.swappiness=1",
            "nginx -s stop",
            "sed -i s/a/b/ /srv/app/config.yml",
            "ps e",
            "ps auxe",
            "cat /proc/1/environ",
            "docker inspect -f '{{.Config.Env}}' web",
        ];
        for line in no_harmless_form {
            agent(&["--explain", "web1", line]).fails(126, "refused");
            stolen(line).fails(126, "refused");
        }
    });
}

#[test]
fn the_list_of_inspect_is_short_and_input_past_a_limit_is_refused() {
    lab(|| {
        serve(INSPECT);

        // Program names take a little under three bytes a token.
        let list = agent(&["--list", "web1"]).ok();
        assert!(list.len() < 4500, "{} bytes: {list}", list.len());
        assert!(list.contains("journalctl"), "{} bytes: {list}", list.len());
        assert!(agent(&["--list", "web1", "tail"]).ok().contains("--lines"));
        call(&format!("echo {}", "x".repeat(40_000))).fails(126, "the limit is 32768");

        let word = "x".repeat(100_000);
        agent(&["web1", "echo", &word, &word, &word, &word]).fails(126, "at most 32768 bytes");
    });
}
