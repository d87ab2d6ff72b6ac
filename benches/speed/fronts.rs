//! The MCP server beside ssh-mcp, and stock ssh through the proxy beside a direct login.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::commands::{ours, ssh};
use crate::lab::*;
use crate::measure::{self, compare, median_of, report};

/// An MCP server, spoken to with bare JSON so that no client's time is counted.
struct Server {
    child: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
}

impl Server {
    /// The server, and the milliseconds until it had answered `initialize`.
    fn start(command: &mut Command) -> (Server, f64) {
        let began = Instant::now();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut server = Server {
            child,
            answers,
            last_id: 0,
        };
        let client = json!({"name": "bench", "version": "1"});
        server.ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        );

        let elapsed = measure::since(began);
        server.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        (server, elapsed)
    }

    fn send(&mut self, message: Value) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );

        let mut messages = (&mut self.answers)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages
            .find(|message| message["id"] == self.last_id)
            .unwrap()
    }

    fn time(&mut self, tool: &str, arguments: Value) -> f64 {
        let began = Instant::now();
        let answer = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(answer["result"].is_object(), "{answer}");
        assert_ne!(answer["result"]["isError"], true, "{answer}");
        measure::since(began)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn mcp() {
    let mut peer = Command::new("/run/lab/node");
    peer.args([
        "--import",
        &format!("{TOOLS}/nodelay.js"),
        &format!("{TOOLS}/node_modules/ssh-mcp/build/index.js"),
    ]);
    peer.args([
        "--host=127.0.0.1",
        "--user=deploy",
        "--key=/run/lab/plain",
        "--group=dev",
        "--disableApproval",
    ]);

    let mut own = ours(&["--mcp"]);
    let (theirs, mine) = (0..9)
        .map(|_| (Server::start(&mut peer).1, Server::start(&mut own).1))
        .unzip();
    report(
        "an MCP server's start, against ssh-mcp",
        median_of(theirs),
        median_of(mine),
    );

    let mut peer = Server::start(&mut peer).0;
    let mut own = Server::start(&mut own).0;
    for line in [
        "uname",
        "tail -n 20 /var/log/nginx/error.log",
        "head -n 150 /var/log/nginx/access.log",
    ] {
        let round = |_| {
            (
                peer.time("read-command", json!({"command": line})),
                own.time("read", json!({"host": "web1", "command": line})),
            )
        };

        let (theirs, mine) = (0..500).map(round).unzip();
        report(
            &format!("`{line}` over MCP, against ssh-mcp"),
            median_of(theirs),
            median_of(mine),
        );
    }

    let [theirs, mine] =
        [&peer, &own].map(|server| memory(server.child.id() as i32, "VmRSS") as f64 / 1024.0);
    println!("| an MCP server's memory after those calls | {theirs:.1} MiB | {mine:.1} MiB | |");
}

pub fn proxy() {
    std::fs::write("/run/lab/proxied", ours(&["--ssh-config"]).run().ok()).unwrap();

    let through = |program: &str, words: [&str; 2]| {
        let mut command = Command::new(program);
        command.args(["-F", "/run/lab/proxied"]).args(words);
        command
    };

    let mut cold = Command::new("/usr/bin/ssh");
    cold.args(["-oControlPath=none", "plain", "uname"]);
    compare(
        "stock ssh through the proxy, against cold ssh",
        20,
        &mut cold,
        &mut through("/usr/bin/ssh", ["web1", "uname"]),
    );

    sh("head -c 40M /dev/urandom >/tmp/40M; install -o deploy /tmp/40M /srv/data/");
    let line = "cat /srv/data/40M";
    compare(
        "40 MiB of output through the proxy",
        5,
        &mut ssh("plain", line),
        &mut through("/usr/bin/ssh", ["web1", line]),
    );

    for (name, words) in [
        ("get", ["HOST:/srv/data/40M", "/tmp/copy"]),
        ("put", ["/tmp/40M", "HOST:/srv/data/copy"]),
    ] {
        let on = |host| words.map(|word| word.replace("HOST", host));
        let mut direct = Command::new("/usr/bin/scp");
        let [from, to] = on("web1");
        direct.args(on("plain"));
        compare(
            &format!("scp's {name} of 40 MiB through the proxy"),
            5,
            &mut direct,
            &mut through("/usr/bin/scp", [&from, &to]),
        );
    }

    let clone = |way: &str, host: &str| {
        let mut command = Command::new("/bin/sh");
        command
            .env("CORVID_SSH_HOME", HOME)
            .env("GIT_SSH_COMMAND", way);
        command.args([
            "-c",
            &format!("rm -rf /tmp/clone; git clone {host}:/srv/app /tmp/clone"),
        ]);
        command
    };

    compare(
        "git clone of a small repository",
        30,
        &mut clone("ssh", "plain"),
        &mut clone("corvid-ssh", "web1"),
    );

    let pull = |way: &str, host: &str| {
        let mut command = Command::new("/usr/bin/rsync");
        command.env("CORVID_SSH_HOME", HOME).args([
            "-aIW",
            "-e",
            way,
            &format!("{host}:/srv/data/40M"),
            "/tmp/copy",
        ]);
        command
    };

    compare(
        "rsync's pull of 40 MiB",
        5,
        &mut pull("ssh", "plain"),
        &mut pull("corvid-ssh", "web1"),
    );

    sh("rm -r /tmp/{40M,copy,clone} /srv/data/*");
}
