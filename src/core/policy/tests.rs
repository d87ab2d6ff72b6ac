use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::role::packs::PACKS;
use super::*;

fn role(text: &str) -> Arc<Role> {
    Role::parse("test", Source::new("test.toml", text))
        .unwrap_or_else(|error| panic!("{error}"))
        .into()
}

fn error(text: &str) -> String {
    Role::parse("test", Source::new("test.toml", text))
        .unwrap_err()
        .to_string()
}

fn command(keys: &str) -> String {
    format!("[commands.x]\nclass = 'read'\n{keys}\n")
}

fn repeatable(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Each argument, with the use of its path if it is one.
fn reading(role: &Arc<Role>, line: &str) -> String {
    let permit = judge(role, line).unwrap_or_else(|refusal| panic!("{line}: {refusal}"));
    let show = |arg: &Arg| {
        arg.path.map_or(arg.word.text.clone(), |path| {
            format!("{path:?}({})", &arg.word.text[arg.path_at..])
        })
    };
    permit
        .runs()
        .flat_map(|run| &run.args)
        .map(show)
        .collect::<Vec<_>>()
        .join(" ")
}

const TOOL: &str = r#"
[commands.tool]
run = "tool {what} [{read_path}...]"
class = "read"
options = ["-a -b --all", "-n --lines {int}", "-e {what}", "-f --file {read_path}", "--color [{word}]", "--arg {word} {text}", "-{int}"]
replaces.what = "-e"
params.what = "text"

[commands.sub]
run = "vcs log [{word}...]"
class = "read"
leading = ["-C {repo_path}"]
options = ["-C -p"]

[commands.ordered]
run = "ordered {script} [{read_path}...]"
class = "read"
style = "ordered"
options = ["-F {text}"]
"#;

#[test]
fn options_are_read_as_the_program_reads_them() {
    let role = role(TOOL);
    let cases = [
        (
            "tool -abn5 -20 --lines=3 --lines 4 x a",
            "-abn5 -20 --lines=3 --lines 4 x Read(a)",
        ),
        ("tool a -e x", "Read(a) -e x"),
        ("tool -afa --file=b -f c x", "Read(a) Read(b) -f Read(c) x"),
        (
            "tool --color never a --color=never",
            "--color never Read(a) --color=never",
        ),
        ("tool --arg k -v -- -x -a", "--arg k -v -- -x Read(-a)"),
        ("vcs -C dir log -C main", "-C Repository(dir) log -C main"),
        ("ordered -F: x -F", "-F: x Read(-F)"),
        ("/usr/bin/tool x", "x"),
    ];
    for (line, expected) in cases {
        assert_eq!(reading(&role, line), expected);
    }
}

#[test]
fn a_refusal_names_the_word_in_three_lines() {
    let role = role(TOOL);
    let cases = [
        ("tool --al x", "--al", "--all"),
        ("tool -abz x", "-z", "-a -b"),
        ("tool -n many x", "many", "whole number"),
        ("tool -e --output=f", "-e", "starts with --"),
        ("tool --all=1 x", "--all=1", "tool {what}"),
        ("tool", "tool", "missing"),
        ("vcs push", "push", "vcs log"),
        ("vcs -p log", "-p", "-C"),
        ("./tool x", "./tool", "system's own folders"),
        ("tool x .pgpass", ".pgpass", "deny pattern"),
        ("tool $?", "$?", "echo and test"),
        ("sudo tool x", "sudo", "tool x"),
        ("PATH=/x tool x", "PATH=/x", "LC_ALL"),
        ("TZ=/etc/shadow tool x", "TZ=/etc/shadow", "plain value"),
        ("tool x; rm y", "rm", "no template"),
    ];
    for (line, word, said) in cases {
        let refusal = judge(&role, line).expect_err(line);
        assert_eq!(refusal.word, word, "{line}");
        assert!(
            refusal.to_string().contains(said) && refusal.to_string().lines().count() == 3,
            "{refusal}"
        );
    }
}

#[test]
fn a_placeholder_is_one_argument_of_its_type() {
    let keys = "run = 'p {a} {text} --at={n} {c} {p}'\nparams = { n = { min = 1, max = 9 }, \
                c = { one_of = ['x'] }, p = { pattern = 'a|b' } }";
    let role = role(&command(keys));
    assert!(judge(&role, "p w 'a /b' --at=9 x b").is_ok());
    for wrong in [
        "-w t --at=9 x b",
        "a/b t --at=9 x b",
        "w -t --at=9 x b",
        "w t --at=10 x b",
        "w t --at=9 y b",
        "w t --at=9 x ab",
        "w t --at=9 x b b",
    ] {
        assert!(judge(&role, &format!("p {wrong}")).is_err(), "{wrong}");
    }
}

#[test]
fn the_highest_class_wins_and_sudo_is_admin() {
    let role = role(
        "sudo_reads = true\n[commands.a]\nrun = 'p {word}'\nclass = 'read'\n\
         [commands.b]\nrun = 'p go'\nclass = 'write'",
    );
    let class = |line| judge(&role, line).unwrap().class();
    assert_eq!(
        [class("p x"), class("p x; p go"), class("sudo -n p x")],
        [Class::Read, Class::Write, Class::Admin]
    );
    assert!(
        judge(&role, "sudo p go").unwrap().templates() == ["a"],
        "sudo_reads lifts only reads"
    );
}

#[test]
fn a_url_cannot_leave_its_prefix() {
    let role = role(&format!(
        "urls = ['http://h:1/api']\n{}",
        command("run = 'get {url}'")
    ));
    for (url, allowed) in [
        ("/api", true),
        ("/api/x?a=..", true),
        ("/apix", false),
        ("/api/../x", false),
        ("/api/%2E%2e/x", false),
        ("0/api", false),
    ] {
        assert_eq!(
            judge(&role, &format!("get 'http://h:1{url}'")).is_ok(),
            allowed,
            "{url}"
        );
    }
}

#[test]
fn deny_patterns_match_whole_components() {
    let role = role(
        "deny = ['*.sql', 'config/secret', '/srv/*/private/**']\n\
         deny_except = ['.env.example', 'a.sql']",
    );
    let denied = |path: &str| {
        role.deny
            .covering(path.as_ref(), &super::Spared::NOTHING)
            .is_some()
    };
    assert!(
        [
            "/a/a.sql",
            "/x/config/secret/y",
            "/srv/app/private",
            "/a/.env.local",
            "/a/.git/config",
            "/proc/7/environ"
        ]
        .into_iter()
        .all(denied)
    );
    assert!(
        ![
            "/a/x.sqlite",
            "/x/myconfig/secret",
            "/x/srv/app/private",
            "/a/.env.example",
            "/a/.github"
        ]
        .into_iter()
        .any(denied)
    );
}

#[test]
fn a_bad_file_shows_the_place_and_the_fix() {
    let cases = [
        (
            "\nreed = []".into(),
            "test.toml:2:1: unknown field `reed`, expected one of `packs`, `read`",
        ),
        (
            "timeout = '60'".into(),
            "test.toml:1:11: `60` is not a time",
        ),
        (
            "packs = ['inspekt']".into(),
            "test.toml:1:10: there is no pack `inspekt`: use inspect",
        ),
        ("read = ['var/log']".into(), "start it with /"),
        ("deny = ['a/**/b']".into(), "would never match"),
        ("[commands.x]\nrun = 'p'".into(), "add class = \"read\""),
        (
            command("run = 'p {a}'\nparams.b = 'int'"),
            "test.toml:4:12: no {b} stands in `run`",
        ),
        (
            command("run = 'p {a}'\nparams.a = { one_of = [] }"),
            "allows nothing",
        ),
        (
            command("run = 'p {a}'\nparams.a = { pattern = 'a)|(b' }"),
            "does not compile",
        ),
        (
            command("run = 'p /var/{a}.log'"),
            "only part of an argument",
        ),
        (
            command("run = 'p | q'"),
            "write a template for each command",
        ),
        (command("run = 'p {write_path}'"), "set class = \"write\""),
        (
            command("run = 'p'\nconfine = 'none'"),
            "a read is always confined",
        ),
        (
            command("run = 'p {read_path}'\nconfine = 'seccomp'"),
            "cannot take paths",
        ),
        (command("run = 'p'\nneeds = ['net']"), "unknown need `net`"),
        (command("run = 'p'\nlike = 'x'"), "no cycle"),
    ];
    for (text, expected) in cases {
        let error = error(&text);
        assert!(error.contains(expected) && error.contains('^'), "{error}");
    }
    for root in [
        "/",
        "/home",
        "/home/deploy",
        "~",
        "~/.ssh/x",
        "/etc",
        "/etc/corvid-ssh/roles",
        "~/.local",
        "/usr",
    ] {
        assert!(
            error(&format!("write = ['{root}']")).contains("controls the account"),
            "{root}"
        );
    }
}

#[test]
fn the_digest_ignores_how_the_file_was_saved() {
    let saved = format!(
        "\u{feff}# note\r\n{}",
        TOOL.replace('\n', "\r\n")
            .replace(" = ", "\t=\t")
            .trim_end()
    );
    assert_eq!(role(&saved).digest(), role(TOOL).digest());
    assert_ne!(
        role(&TOOL.replace("-a -b", "-a")).digest(),
        role(TOOL).digest()
    );
}

#[cfg(feature = "client")]
#[test]
fn every_pack_holds_to_its_examples() {
    let mut report = check::Report::default();
    for pack in &PACKS {
        let lists = "urls = ['http://127.0.0.1:8080/']\nservices = ['nginx', 'app']";
        let role = role(&format!("packs = ['inspect', '{}']\n{lists}", pack.name));
        for template in &pack.contents().templates {
            check::run_examples(&role, template, &mut report);
            let name = &template.name;
            assert!(!template.accepts.is_empty(), "{name} has no example");
            assert!(
                template
                    .programs
                    .iter()
                    .all(|program| pack.templates_for(program).any(|found| found.name == *name)),
                "{name} is not indexed"
            );
            let harmless =
                template.class == Class::Read
                    && !template.sudo
                    && template.needs.write.iter().all(|path| {
                        path == "/var/tmp" && template.name.starts_with("packages.dnf")
                    });
            assert!(harmless || !pack.in_inspect, "{name} is no read");
            for param in template.params.values() {
                param.validate().unwrap();
            }
        }
    }
    assert!(report.errors.is_empty(), "{}", report.errors.join("\n"));
}

#[cfg(feature = "client")]
#[test]
fn every_pack_has_checks_that_a_role_with_it_accepts() {
    for pack in &PACKS {
        let role = role(&format!(
            "packs = ['{}']\nread = ['~/a b']\nwrite = ['/srv/x']\nservices = ['app']\n\
             urls = ['http://127.0.0.1/']",
            pack.name
        ));
        let trials = role.trials();
        assert!(!trials.is_empty(), "{}", pack.name);
        for trial in trials {
            assert!(judge(&role, &trial.line).is_ok(), "{}", trial.line);
        }
    }
}

#[test]
fn a_role_adds_needs_to_a_pack_or_to_one_of_its_templates_and_none_that_changes_things() {
    let role =
        role("packs = ['inspect']\nneeds.files = ['read:/a']\nneeds.'files.cat' = ['network']");
    let needs = |line| {
        judge(&role, line)
            .unwrap()
            .runs()
            .next()
            .unwrap()
            .needs
            .clone()
    };
    assert_eq!(needs("wc").read, ["/a"]);
    assert!(needs("cat").network);
    assert!(!needs("wc").network);
    assert!(needs("uname").read.is_empty());
    assert!(judge(&role, "find /x -exec cat {} +").is_err());

    for (setting, reason) in [
        ("needs.kubernetes = ['tls']", "not one of this role's packs"),
        ("needs.'files.dog' = ['tls']", "there is no template"),
        ("needs.files = ['wings']", "unknown need"),
        ("needs.files = ['write:/srv']", "change things"),
        ("needs.files = ['signals']", "change things"),
        ("needs.processes = ['program:sh']", "cannot start programs"),
    ] {
        let error = error(&format!("packs = ['inspect']\n{setting}"));
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn check_flags_risky_templates_and_failing_examples() {
    let cases = [
        ("run = 'python3.11 -c {script}'", "an interpreter"),
        ("run = 'env {word}'", "a wrapper"),
        ("run = 'p {text}'", "free text where an option could go"),
        (
            "run = 'p {a}'\nparams.a = { pattern = '.*' }",
            "could be any option",
        ),
        (
            "run = 'docker {word}'\nneeds = ['docker']",
            "as strong as the daemon",
        ),
    ];
    for (keys, expected) in cases {
        let warnings = check::check(&role(&command(keys))).warnings;
        assert!(
            warnings.iter().any(|warning| warning.contains(expected)),
            "{warnings:?}"
        );
    }
    let report = check::check(&role(&command(
        "run = 'p {int}'\naccepts = ['p 1', 'p x']\nrefuses = ['p 2', 'p y']",
    )));
    assert_eq!(
        (report.examples, report.errors.len(), report.warnings.len()),
        (4, 2, 0)
    );
}

proptest! {
    #![proptest_config(repeatable(3000))]

    #[test]
    fn no_file_operand_escapes_its_type(
        words in prop::collection::vec(prop::sample::select(TOOL_WORDS), 0..7),
    ) {
        if let Ok(permit) = judge(&role(TOOL), &format!("tool {}", words.join(" "))) {
            let args = permit.runs().flat_map(|run| &run.args);
            let typed = args.filter(|arg| arg.path.is_some()).count();
            prop_assert_eq!(typed, files_that_tool_opens(&words));
        }
    }
}

const TOOL_WORDS: &[&str] = &[
    "-a", "-e", "-f", "-ae", "-af", "-fp", "-ep", "--file", "--", "p", "q", "-n", "1",
];

/// An independent reading of the options of `tool`.
fn files_that_tool_opens(words: &[&str]) -> usize {
    let mut opened = 0;
    let mut operands = 0;
    let mut has_pattern = false;

    let mut rest = words.iter();
    while let Some(&word) = rest.next() {
        has_pattern |= ["-e", "-ae", "-ep"].contains(&word);
        opened += usize::from(["-f", "-af", "-fp", "--file"].contains(&word));
        match word {
            "--" => operands += rest.by_ref().count(),
            "-e" | "-f" | "-ae" | "-af" | "--file" | "-n" => {
                rest.next();
            }
            word => operands += usize::from(!word.starts_with('-')),
        }
    }
    opened + operands - usize::from(!has_pattern)
}

#[test]
fn a_time_that_only_just_overflows_is_an_error() {
    for text in [
        "18446744073709551615s 1000000000ns",
        "1844674407 3709551615s 1000000000ns",
        "9999999999y 9999999999y",
    ] {
        assert!(
            error(&format!("timeout = '{text}'")).contains("is not a time"),
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(repeatable(2000))]

    /// An agent's proposal is such text, and the broker compiles it.
    #[test]
    fn any_template_loads_or_is_explained(
        run in r"(sudo )?([a-c/]{0,2}|\{[ab]?\}|\[|\]|\.\.\.|-+[a=]|\||é|\\| ){0,9}",
        options in r"(-{1,2}[aé]?|\{a\}|\[\{b\}\]|-\{int\}|\[| ){0,5}",
        example in r"(a|-|é|=| |--|\{\}){0,8}",
    ) {
        let keys = format!("run = '{run}'\noptions = ['{options}']\naccepts = ['a {example}']");
        let text = command(&keys);
        match Role::parse("test", Source::new("test.toml", &text)) {
            Ok(role) => prop_assert_eq!(check::check(&role.into()).examples, 1),
            Err(error) => prop_assert!(error.to_string().starts_with("test.toml:")),
        }
    }
}
