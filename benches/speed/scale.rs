//! The operator's side at two sizes, ten times apart: many hosts, and a long audit log.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use corvid::core::wire::agent::{Ask, Destination, Patience, Request, VERSION};
use corvid::core::wire::frame;

use crate::commands::ours;
use crate::lab::*;
use crate::measure::{median_of, time};

fn median(command: &mut Command) -> f64 {
    median_of((0..3).map(|_| time(command)).collect())
}

fn print(names: &[&str], sizes: &str, [small, large]: [Vec<f64>; 2]) {
    for ((name, small), large) in names.iter().zip(small).zip(large) {
        println!(
            "| {name}, {sizes} | {small:.1} ms | {large:.1} ms | {:.1}x for 10x |",
            large / small
        );
    }
}

/// Every `corvid-admin` command's time includes deriving the key from the passphrase.
pub fn hosts() {
    time(&mut ours(&["--list"]));
    let path = format!("{HOME}/corvid.toml");
    let pin = fingerprint("/run/lab/host.pub");
    let base = read(&path);
    let times = [500, 5000].map(|count| {
        let hosts = hosts_toml(count)
            .replace("credential = 'fleet'\n", "")
            .replace("[hosts.h", "[hosts.own");
        std::fs::write(&path, format!("{base}{hosts}")).unwrap();

        let times = vec![
            time(&mut admin_command("apply --yes")),
            time(&mut admin_command(&format!(
                "host add one a@b --host-key {pin}"
            ))),
            median(&mut admin_command("host list")),
            median(&mut ours(&["--list"])),
            median_of(
                (0..50)
                    .map(|_| time(&mut ours(&["web1", "uname"])))
                    .collect(),
            ),
        ];

        std::fs::write(&path, &base).unwrap();
        admin("apply --yes").ok();
        times
    });
    print(
        &[
            "`apply`",
            "`host add`",
            "`host list`",
            "`--list`",
            "a small command",
        ],
        "500 and 5,000 hosts",
        times,
    );
    println!(
        "| `status`, which is little but that derivation | | {:.0} ms | |",
        median(&mut admin_command("status"))
    );
}

/// The records are the broker's own, of refused calls, which are the quickest to make and among the
/// longest.
fn add_records(count: usize) {
    for number in 0..count {
        let to = Destination {
            host: ["web1", "far"][number % 2].into(),
            ..Destination::default()
        };
        let ask = Ask::Run {
            to,
            line: format!("deploy-{number} --now /srv/app"),
            only_reads: false,
            patience: Patience::default(),
        };
        let request = Request {
            token: None,
            task: None,
            ask,
        };
        let bytes = [frame::encode(&VERSION), frame::encode(&request)].concat();

        let mut stream = UnixStream::connect(format!("{HOME}/agent/broker.sock")).unwrap();
        stream.write_all(&bytes).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}

pub fn audit() {
    time(&mut ours(&["--list"]));
    let mut broker_memory = Vec::new();
    let mut ui_memory = Vec::new();
    let times = [100_000, 900_000].map(|count| {
        add_records(count);
        let ui = Ui::start();
        let first = time(&mut ui.curl("GET /audit"));
        let commands = [
            "audit --search no-such-text",
            "audit --outcome done",
            "audit --host far --format jsonl",
            "audit --last 20",
            "audit verify",
        ];

        let routes = [
            "GET /audit",
            "GET /audit?before=500",
            "GET /audit?search=no-such-text",
            "GET /audit/summary",
        ];
        let times = commands
            .map(|words| median(&mut admin_command(words)))
            .into_iter()
            .chain([first]);
        let times = times
            .chain(routes.map(|route| median(&mut ui.curl(route))))
            .collect();
        broker_memory.push(memory(pids("-x corvid-broker")[0], "VmRSS") / 1024);
        ui_memory.push(memory(ui.pid, "VmRSS") / 1024);
        times
    });

    let names = [
        "`audit --search`",
        "`audit --outcome`",
        "exporting half of it",
        "`audit --last 20`",
        "`audit verify`",
        "the API's first page, as it starts",
        "the API's newest page",
        "the API's oldest page",
        "the API's search",
        "the API's summary",
    ];
    print(&names, "100,000 and 1,000,000 records", times);
    println!("| MiB in the broker, and in `ui` | | {broker_memory:?}, {ui_memory:?} | |");
}
