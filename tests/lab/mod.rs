//! A throwaway machine for each test, in namespaces of its own. The light lab of `enter.sh` has real sshd, journald and
//! accounts. The server of `boot.sh` has systemd as process 1, and real daemons.
//!
//! `owner` is the operator, `agent` is the agent, and `deploy` is the account on the server.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value;

pub const HOME: &str = "/srv/corvid";
pub const ROLE: &str = "/etc/corvid-ssh/roles/web.toml";
pub const FORCED: &str = "/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/web.toml";
pub const KEYS: &str = "/home/deploy/.ssh/authorized_keys";
pub const RECORD: &str = "/home/deploy/.local/state/corvid-gate/record.jsonl";
pub const PASSPHRASE: &str = "correct horse battery";

pub fn is_inside() -> bool {
    env::var_os("CORVID_LAB").is_some()
}

/// This very program, run again inside a new lab.
pub fn enter() -> Command {
    script("enter.sh", &[])
}

fn script(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("bash");
    command
        .arg(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("tests/lab")
                .join(name),
        )
        .args(arguments);
    command
        .arg(
            Path::new(env!("CARGO_BIN_EXE_corvid-gate"))
                .parent()
                .unwrap(),
        )
        .arg(env::current_exe().unwrap());
    command
}

/// Runs the calling test's body inside a new lab. If the lab cannot be made, the test fails.
pub fn lab(body: impl FnOnce()) {
    run_inside(enter, body);
}

/// Runs the calling test's body as root on a newly booted server, once these services of it are up.
pub fn booted(server: Server, services: &[&str], body: impl FnOnce()) {
    run_inside(
        || script("boot.sh", &[&server.release()]),
        || {
            start_services(services);
            body();
        },
    );
}

/// The systems that `image.sh` has prepared.
#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    /// The release of the machine that runs the tests.
    Own,
    /// Its sshd is started by a socket. `CORVID_LAB_RELEASE` can name a later release in its place.
    Debian13,
}

impl Server {
    fn release(self) -> String {
        if self == Server::Debian13 {
            return env::var("CORVID_LAB_RELEASE").unwrap_or("trixie".into());
        }
        let facts = read("/etc/os-release");
        facts
            .lines()
            .find_map(|line| line.strip_prefix("VERSION_CODENAME="))
            .unwrap()
            .into()
    }
}

/// A service is a script in `services/`, or else a unit that starts as it was installed.
pub fn start_services(services: &[&str]) {
    for service in services {
        match format!("/run/lab/services/{service}.sh") {
            script if exists(&script) => sh(&format!("bash {script}")),
            _ => sh(&format!("systemctl start {service}")),
        };
    }
}

fn run_inside(machine: impl FnOnce() -> Command, body: impl FnOnce()) {
    if is_inside() {
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(900));
            eprintln!("the test still ran after 15 minutes");
            std::process::exit(1);
        });
        return body();
    }
    let name = thread::current().name().unwrap().to_string();
    let output = Out::from(
        machine()
            .args(["--exact", &name, "--nocapture"])
            .stdin(Stdio::null())
            .output()
            .unwrap(),
    );
    assert!(
        output.status == 0 && output.stdout.contains("1 passed"),
        "{}\n{}",
        output.stdout,
        output.stderr
    );
    eprint!("{}", output.stderr);
}

#[derive(Debug, Clone, PartialEq)]
pub struct Out {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Out {
    fn from(output: Output) -> Out {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Out {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Out {
    /// Its output, given that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }

    /// Checks that it failed in this way, and for this reason.
    #[track_caller]
    pub fn fails(self, status: i32, reason: &str) -> Out {
        assert!(
            self.status == status && self.stderr.contains(reason),
            "wanted {status} and {reason:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub trait Run {
    fn run(&mut self) -> Out;
    fn start(&mut self) -> Child;
}

impl Run for Command {
    fn run(&mut self) -> Out {
        self.output().unwrap().into()
    }

    fn start(&mut self) -> Child {
        self.stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }
}

pub fn finish(child: Child) -> Out {
    child.wait_with_output().unwrap().into()
}

pub fn command(user: &str, program: &str) -> Command {
    assert!(is_inside());
    let account = nix::unistd::User::from_name(user).unwrap().unwrap();
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var("PATH").unwrap())
        .env("HOME", &account.dir)
        .env("CORVID_SSH_HOME", HOME);
    command
        .env("CORVID_LAB", "1")
        .uid(account.uid.as_raw())
        .gid(account.gid.as_raw())
        .stdin(Stdio::null());
    command
}

pub fn sh_as(user: &str, script: &str) -> Out {
    command(user, "/bin/bash").args(["-ec", script]).run()
}

/// Runs a script as root, which must succeed.
#[track_caller]
pub fn sh(script: &str) -> String {
    sh_as("root", script).ok()
}

pub fn admin_command(words: &str) -> Command {
    let mut command = command("owner", "/usr/bin/corvid-admin");
    command
        .env("CORVID_SSH_PASSPHRASE_FILE", "/run/lab/passphrase")
        .args(shell_words::split(words).unwrap());
    command
}

pub fn admin(words: &str) -> Out {
    admin_command(words).run()
}

pub fn agent_command(arguments: &[&str]) -> Command {
    let mut command = command("agent", "/usr/bin/corvid-ssh");
    command.args(arguments);
    command
}

pub fn agent(arguments: &[&str]) -> Out {
    agent_command(arguments).run()
}

/// A line sent by the agent, through the broker.
pub fn call(line: &str) -> Out {
    agent(&["web1", line])
}

pub fn call_json(line: &str) -> Value {
    agent(&["--json", "web1", line]).json()
}

/// Stock ssh as `plain`, which is unguarded, or as `stolen`, which meets the gate alone.
pub fn ssh_command(alias: &str) -> Command {
    let mut command = command("root", "/usr/bin/ssh");
    command.arg(alias);
    command
}

pub fn plain(line: &str) -> Out {
    ssh_command("plain").args(["--", line]).run()
}

pub fn stolen(line: &str) -> Out {
    ssh_command("stolen").args(["--", line]).run()
}

pub fn fingerprint(public_key_file: &str) -> String {
    sh(&format!("ssh-keygen -lf {public_key_file}"))
        .split(' ')
        .nth(1)
        .unwrap()
        .into()
}

/// A running broker with no hosts, and the profile `bot` for the agent's account.
pub fn init() {
    fs::write("/run/lab/passphrase", PASSPHRASE).unwrap();
    sh(&format!("install -d -o owner -g owner {HOME}"));
    admin("init").ok();
    admin("start").ok();
    admin("agent add bot --user agent").ok();
}

/// Writes the role `web` on both ends. The broker's copy is not applied.
pub fn write_role(text: &str) {
    fs::write(ROLE, text).unwrap();
    sh(&format!(
        "install -m 644 -o owner {ROLE} {HOME}/roles/web.toml"
    ));
}

/// Adds a host with the role `web`, and forces its key to the gate.
pub fn add_host(name: &str, options: &str) {
    add_host_at(name, "deploy@127.0.0.1", options);
}

pub fn add_host_at(name: &str, destination: &str, options: &str) {
    let pin = fingerprint("/run/lab/host.pub");
    let added = admin(&format!(
        "host add {name} {destination} --host-key {pin} --role web --agent bot {options}"
    ))
    .ok();
    let line = added
        .lines()
        .find(|line| line.trim_start().starts_with("restrict"))
        .unwrap();
    append(KEYS, &format!("{}\n", line.trim()));
}

/// The whole set-up: the host `web1`, with this role at both ends.
pub fn serve(role: &str) {
    serve_with(role, "");
}

pub fn serve_with(role: &str, host_options: &str) {
    init();
    write_role(role);
    add_host("web1", host_options);
    fs::write("/etc/corvid-ssh/signers", admin("signer").ok()).unwrap();
}

/// Changes `corvid.toml` by hand and applies it.
pub fn configure(from: &str, to: &str) {
    let path = format!("{HOME}/corvid.toml");
    let text = read(&path);
    assert!(text.contains(from), "{text}");
    fs::write(path, text.replacen(from, to, 1)).unwrap();
    admin("apply --yes").ok();
}

pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub fn append(path: &str, text: &str) {
    fs::write(path, fs::read_to_string(path).unwrap_or_default() + text).unwrap();
}

pub fn exists(path: &str) -> bool {
    Path::new(path).exists()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30), "never: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The lab's live processes that `pgrep` finds with these arguments.
pub fn pids(pgrep: &str) -> Vec<i32> {
    sh(&format!("pgrep -r R,S,D,T {pgrep} || true"))
        .lines()
        .map(|pid| pid.parse().unwrap())
        .collect()
}

pub fn signal(pids: &[i32], signal: nix::sys::signal::Signal) {
    assert!(is_inside());
    pids.iter()
        .for_each(|&pid| _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal));
}

/// Kills the lab's processes that `pgrep` finds, and waits until they are gone.
pub fn kill(pgrep: &str) {
    let found = pids(pgrep);
    signal(&found, nix::sys::signal::SIGKILL);
    eventually("they die", || {
        pids(pgrep).iter().all(|pid| !found.contains(pid))
    });
}

/// Restarts sshd with these lines before its configuration. Open connections end.
pub fn restart_sshd(settings: &str) {
    let config = read("/etc/ssh/sshd_config");
    let config = if settings.starts_with("Match") {
        format!("{config}{settings}\n")
    } else {
        format!("{settings}\n{config}")
    };
    fs::write("/etc/ssh/sshd_config", config).unwrap();
    kill("-x 'sshd(-session|-auth)?'");
    sh(
        "rm -f /run/sshd.pid /run/lab/*.control; /usr/sbin/sshd; until [ -s /run/sshd.pid ]; do sleep 0.01; done",
    );
}

pub fn journal(program: &str) -> Vec<Value> {
    json_lines(&sh(&format!(
        "journalctl --sync; journalctl -q -a -o json -t {program}"
    )))
}

/// Waits for the end entries of reads, which both ends write just after they answer.
pub fn settle() {
    let is_whole = |log: String| {
        log.matches("\"event\":\"end\"").count() >= log.matches("\"event\":\"start\"").count()
    };
    eventually("both logs are whole", || {
        is_whole(read(RECORD)) && is_whole(read(&format!("{HOME}/state/audit.jsonl")))
    });
    agent(&["--list"]).ok();
}

/// Opens the link, so that a short timeout is not spent on that.
pub fn warm_up() {
    eventually("the link opens", || call("true").status == 0);
}

/// Where the lab sees the checkout's `tests/tools`, which `scripts/tools.sh` fills.
pub const TOOLS: &str = "/run/lab/project/tests/tools";

/// Python, with the tests' packages.
pub fn python(user: &str) -> Command {
    let mut command = command(user, "/usr/bin/python3");
    command
        .env("PYTHONPATH", format!("{TOOLS}/python"))
        .env("LANG", "C.UTF-8")
        .current_dir("/tmp");
    command
}

pub fn node(user: &str, script: &str) -> Command {
    let mut command = command(user, "/run/lab/node");
    command.arg(format!("{TOOLS}/{script}"));
    command
}

/// Approves the next call that waits, and returns it as the operator saw it.
pub fn approve_next() -> Value {
    let mut call = Value::Null;
    eventually("a call waits", || {
        call = admin("pending --json").json()[0].clone();
        !call.is_null()
    });
    admin(&format!("approve {}", call["id"].as_str().unwrap())).ok();
    call
}

/// A line that must wait for the operator, who approves it.
pub fn call_approved(line: &str) -> Out {
    call(line).fails(75, "waiting for approval");
    let id = approve_next()["id"].as_str().unwrap().to_string();
    agent(&["--result", &id, "--wait", "30"])
}

/// A line of a process's status, such as `VmRSS`, in KiB.
pub fn memory(pid: i32, key: &str) -> u64 {
    let status = read(&format!("/proc/{pid}/status"));
    status
        .lines()
        .find(|line| line.starts_with(key))
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap()
}

/// A running `corvid-admin ui`.
pub struct Ui {
    pub base: String,
    pub token: String,
    pub pid: i32,
}

impl Ui {
    pub fn start() -> Ui {
        let (mut child, mut link) = (admin_command("ui").start(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut link)
            .unwrap();
        let (base, token) = link.trim_end().split_once("/#token=").unwrap();
        Ui {
            base: base.into(),
            token: token.into(),
            pid: Box::leak(Box::new(child)).id() as i32,
        }
    }

    pub fn curl(&self, route: &str) -> Command {
        let (method, path) = route.split_once(' ').unwrap();
        let mut curl = Command::new("/usr/bin/curl");
        curl.args([
            "-sg",
            "-X",
            method,
            &format!("{}/v1{path}", self.base),
            "--oauth2-bearer",
            &self.token,
        ]);
        curl
    }

    /// The status, and the body as JSON or else as a string.
    pub fn ask(&self, route: &str, body: Option<Value>) -> (u16, Value) {
        let body = body
            .into_iter()
            .flat_map(|body| ["--json".into(), body.to_string()]);
        let answer = self
            .curl(route)
            .args(["-w", "\n%{http_code}"])
            .args(body)
            .run()
            .ok();
        let (body, status) = answer.rsplit_once('\n').unwrap();
        (
            status.parse().unwrap(),
            serde_json::from_str(body).unwrap_or(body.into()),
        )
    }
}

/// So many hosts on the lab's sshd, tagged `many`, that share the credential `fleet`.
pub fn hosts_toml(count: usize) -> String {
    let pin = fingerprint("/run/lab/host.pub");
    let shared = "address = '127.0.0.1'\nuser = 'deploy'\nrole = 'web'\ncredential = 'fleet'\ntags = ['many']";
    (0..count)
        .map(|number| format!("[hosts.h{number}]\nhost_key = '{pin}'\n{shared}\n"))
        .collect()
}

/// Forces every later login to use no newer Landlock ABI than this.
pub fn force_abi(abi: u8) {
    sh(&format!(
        "sed -i -E 's/web.toml[^\"]*\"/web.toml --landlock-abi {abi}\"/' {KEYS}; rm -f /run/lab/stolen.control"
    ));
    kill("-x corvid-gate");
}
