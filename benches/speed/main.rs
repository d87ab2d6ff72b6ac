//! corvid-ssh beside OpenSSH, on one sshd, in turns, with every check on.
//! `make bench ROWS='warm tree'` picks rows.

#[allow(unused_imports, reason = "the benchmark uses a part of the lab")]
#[path = "../../tests/lab/mod.rs"]
mod lab;

mod commands;
mod delay;
mod fronts;
mod measure;
mod scale;
mod transfers;

use std::hint::black_box;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use corvid::broker::mask::{MaskedStream, Masker};
use corvid::core::policy::{Role, Source, judge};

use self::commands::{ours, ssh};
use self::lab::*;
use self::measure::{compare, median_of};

const TEXT: &str = r#"
packs = ["inspect", "git-fetch", "rsync-pull"]
read = ["/var/log", "/srv/app", "/srv/data"]
write = ["/srv/data"]
max_output = "2GiB"
sudo_reads = true

[commands.confined]
run = "basename read"
class = "read"

[commands.write-confined]
run = "basename write"
class = "write"

[commands.write-unconfined]
run = "basename none"
class = "write"
confine = "none"
"#;

const ROWS: &[(&str, fn())] = &[
    ("warm", warm),
    ("distant", distant),
    ("first", first),
    ("parallel", parallel),
    ("bulk", transfers::bulk),
    ("files", transfers::files),
    ("fleet", fleet),
    ("plain", without_gate),
    ("mcp", fronts::mcp),
    ("proxy", fronts::proxy),
    ("confinement", confinement),
    ("tree", tree),
    ("one-shot", one_shot),
    ("authprogs", authprogs),
    ("judge", judging),
    ("mask", masking),
    ("hosts", scale::hosts),
    ("audit", scale::audit),
];

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    if !is_inside() {
        std::process::exit(enter().args(wanted).status().unwrap().code().unwrap_or(1));
    }

    set_up();

    println!("| Work | Baseline | corvid-ssh | Ratio |\n|---|---|---|---|");
    for (name, row) in ROWS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            row();
        }
    }
}

/// The host `web1` on the loopback, and the same server as `far`, 50 ms away.
fn set_up() {
    sh("bash /run/lab/fixtures.sh; install -d -o deploy /srv/data");
    sh(&format!(
        "echo 'deploy ALL=(root) NOPASSWD: {FORCED} --root-for deploy' >/etc/sudoers.d/corvid"
    ));
    serve_with(TEXT, "--safety free");
    configure("safety", "waive_admin = true\nsafety");
    save_secret("db", "a saved secret, so that masking has work");

    delay::start(2250, 25);
    add_host_at("far", "deploy@127.0.0.1:2250", "--safety free");
    append(
        "/etc/ssh/ssh_config",
        "Host far\nHostName 127.0.0.1\nPort 2250\nUser deploy\nIdentityFile /run/lab/plain\n\
         ControlMaster auto\nControlPath /run/lab/far.control\nControlPersist yes\n",
    );
}

fn warm() {
    measure::time(&mut ours(&["--list"]));
    println!(
        "| an idle broker | | {:.1} MiB | |",
        memory(pids("-x corvid-broker")[0], "VmRSS") as f64 / 1024.0
    );

    let lines = [
        ("one small command (`uname`)", "uname"),
        ("`uptime`, which itself takes 1.6 ms", "uptime"),
        ("one of the role's own templates", "basename read"),
        ("a file's last lines", "tail -n 20 /var/log/nginx/error.log"),
        (
            "a three-stage pipeline",
            "grep 502 /var/log/nginx/access.log | cut -d' ' -f1 | sort -u",
        ),
        ("a signed write", "basename write"),
    ];
    for (name, line) in lines {
        compare(
            &format!("{name}, loopback"),
            300,
            &mut ssh("plain", line),
            &mut ours(&["web1", line]),
        );
    }

    sh("echo 'deploy ALL=(root) NOPASSWD: /usr/bin/uptime' >>/etc/sudoers.d/corvid");
    compare(
        "a read under sudo, loopback",
        100,
        &mut ssh("plain", "sudo uptime"),
        &mut ours(&["web1", "sudo uptime"]),
    );
}

fn distant() {
    compare(
        "one small command, 50 ms",
        20,
        &mut ssh("far", "uptime"),
        &mut ours(&["far", "uptime"]),
    );
}

fn first() {
    let mut cold = Command::new("/usr/bin/ssh");
    cold.args(["-oControlPath=none", "plain", "uptime"]);
    let mut theirs = Vec::new();
    let mut mine = Vec::new();
    for _ in 0..10 {
        kill("-x corvid-gate");
        std::thread::sleep(std::time::Duration::from_millis(50));
        theirs.push(measure::time(&mut cold));
        mine.push(measure::time(&mut ours(&["web1", "uptime"])));
    }

    measure::report(
        "first command, against cold ssh",
        median_of(theirs),
        median_of(mine),
    );
}

fn parallel() {
    let began = Instant::now();
    let children: Vec<_> = (0..200)
        .map(|_| ours(&["web1", "sleep 1"]).start())
        .collect();
    let failed = children
        .into_iter()
        .map(finish)
        .filter(|out| out.status != 0)
        .count();
    println!(
        "| 200 one-second commands at once | | {:.2} s, {failed} fail | |",
        began.elapsed().as_secs_f64()
    );
}

fn fleet() {
    let key = admin("credential add fleet").ok();
    append(
        KEYS,
        &format!(
            "restrict,command=\"{FORCED}\" {}\n",
            key.lines().last().unwrap()
        ),
    );
    configure("[agents.bot]", &(hosts_toml(100) + "[agents.bot]"));

    let each = "ssh -o ControlPath=/run/lab/many-{} plain uname";
    sh(&format!("seq 100 | xargs -P 2 -I{{}} {each}"));
    let mut theirs = Command::new("/bin/sh");
    theirs.args(["-c", &format!("seq 100 | xargs -P 64 -I{{}} {each}")]);
    compare(
        "one command on 100 hosts, against parallel ssh",
        7,
        &mut theirs,
        &mut ours(&["--each", "tag:many", "uname"]),
    );
}

fn without_gate() {
    add_host("bare", "--plain");
    for line in ["uname", "tail -n 20 /var/log/nginx/error.log"] {
        compare(
            &format!("`{line}` on a plain host, loopback"),
            200,
            &mut ssh("plain", line),
            &mut ours(&["bare", line]),
        );
    }
}

fn confinement() {
    let (unconfined, confined) = measure::interleave(
        1000,
        &mut ours(&["web1", "basename none"]),
        &mut ours(&["web1", "basename write"]),
    );
    println!(
        "| confinement, against the same call with none | {unconfined:.2} ms | {confined:.2} ms | \
         adds {:.2} ms |",
        confined - unconfined
    );
}

fn tree() {
    for file in 0..100_000 {
        let folder = format!("/srv/data/tree/{}/{}", file % 50, file % 2000);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(format!("{folder}/{file}.js"), "some text\n".repeat(50)).unwrap();
    }

    let line = "grep -rc needle /srv/data/tree | tail -1";
    compare(
        "grep -r over 100,000 files, against unconfined",
        7,
        &mut ssh("plain", line),
        &mut ours(&["web1", line]),
    );

    let additions = [
        (
            "the same with 50 views",
            "for folder in *; do echo 'password: plum-83' >$folder/app.yml; done",
        ),
        (
            "the same with a view in each of 2,000 folders",
            "for folder in */*/; do echo A=plum-83 >$folder/.env; done",
        ),
    ];
    for (name, addition) in additions {
        sh(&format!("cd /srv/data/tree; {addition}"));
        compare(name, 7, &mut ssh("plain", line), &mut ours(&["web1", line]));
    }

    sh("rm -r /srv/data/tree");
}

fn one_shot() {
    for line in ["uptime", "journalctl -u app -n 5 | grep -c error || true"] {
        compare(
            &format!("one-shot `{}`, against no gate", line.replace('|', "\\|")),
            300,
            &mut ssh("plain", line),
            &mut ssh("stolen", line),
        );
    }
}

fn authprogs() {
    let run = format!(
        "PYTHONPATH={TOOLS}/python /usr/bin/python3 {TOOLS}/python/bin/authprogs --run \
         --configfile /run/lab/rules.yml"
    );
    sh("ssh-keygen -q -t ed25519 -N '' -f /run/lab/peer; \
        echo '- allow: [{command: uptime}]' >/run/lab/rules.yml");
    append(
        KEYS,
        &format!("restrict,command=\"{run}\" {}", read("/run/lab/peer.pub")),
    );
    append(
        "/etc/ssh/ssh_config",
        "Host peer\nHostName 127.0.0.1\nUser deploy\nIdentityFile /run/lab/peer\n\
         ControlMaster auto\nControlPath /run/lab/peer.control\nControlPersist yes\n",
    );
    compare(
        "one-shot `uptime`, against authprogs",
        50,
        &mut ssh("peer", "uptime"),
        &mut ssh("stolen", "uptime"),
    );
}

fn judging() {
    let role = Arc::new(Role::parse("web", Source::new("web.toml", TEXT)).unwrap());
    let time = |line: &str| {
        let once = || {
            let began = Instant::now();
            black_box(judge(&role, black_box(line)).is_ok());
            began.elapsed().as_secs_f64() * 1e6
        };
        median_of((0..200).map(|_| once()).collect())
    };

    let lines = json_lines(include_str!("../../tests/cases/ordinary.jsonl"));
    let times: Vec<_> = lines
        .iter()
        .map(|case| time(case["command"].as_str().unwrap()))
        .collect();
    let worst = times.iter().copied().fold(0.0, f64::max);
    println!(
        "| judging a sample line | | median {:.1} µs, worst {worst:.1} µs | |",
        median_of(times)
    );

    let [short, long] =
        [200, 2000].map(|count| time(&format!("grep -n x{}", " /var/log/a".repeat(count))));
    println!(
        "| judging 200 and 2,000 words | | {short:.0} µs, {long:.0} µs | {:.1}x for 10x |",
        long / short
    );
}

fn masking() {
    let secrets = (0..100).map(|n| {
        format!(
            "{:x}-secret-{n}",
            0x9e37_79b9_7f4a_7c15u64.wrapping_mul(n + 1)
        )
        .into_bytes()
    });
    let masker = Arc::new(Masker::new(secrets.collect()).unwrap());
    let logs = sh("cat /var/log/nginx/*.log /var/lib/dpkg/status");
    for (name, text) in [
        ("log text", logs),
        ("base64", sh("head -c 8M /dev/urandom | base64")),
    ] {
        let mut stream = MaskedStream::new(masker.clone());
        let began = Instant::now();
        let pieces = text
            .as_bytes()
            .chunks(corvid::core::wire::CHUNK)
            .cycle()
            .take(8000);
        let bytes: usize = pieces.map(|piece| stream.push(piece).len()).sum();
        println!(
            "| masking {name}, 100 saved secrets | | {:.0} MB/s | |",
            bytes as f64 / 1e6 / began.elapsed().as_secs_f64()
        );
    }
}
