use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

use super::*;
use crate::core::wire::CallId;
use crate::core::wire::audit::CURRENT;

const OLDER: &str = "audit.000000000002.jsonl";

struct State(PathBuf);

impl State {
    fn new() -> State {
        let path = env::temp_dir().join(format!("corvid-log-{}", CallId::random()));
        fs::create_dir(&path).unwrap();
        State(path)
    }

    fn append(&self, name: &str, text: &str) {
        let mut options = fs::File::options();
        let file = options.create(true).append(true).open(self.0.join(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }
}

impl Drop for State {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

fn read_on(log: &mut Forwards) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(line) = log.next_line().unwrap() {
        lines.push(String::from_utf8_lossy(line.bytes).into_owned());
    }
    lines
}

fn read_back(mut log: Backwards) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(line) = log.next_line().unwrap() {
        lines.push(String::from_utf8_lossy(line.bytes).into_owned());
    }
    lines
}

fn record(seq: u64) -> String {
    format!("{{\"v\":1,\"seq\":{seq},\"line\":\"x\"}}\n")
}

#[test]
fn both_directions_give_the_same_whole_lines_across_blocks_and_files() {
    const BLOCK: usize = 256 * 1024;
    let lengths = [0, 1, BLOCK - 2, BLOCK - 1, BLOCK, 0, 0, 3 * BLOCK, 7];

    for half_line in [0, 1, BLOCK - 1, BLOCK, BLOCK + 1] {
        let state = State::new();
        let mut lines = Vec::new();
        for name in [OLDER, CURRENT] {
            for length in lengths {
                lines.push("x".repeat(length));
                state.append(name, &format!("{}\n", "x".repeat(length)));
            }
        }
        state.append(CURRENT, &"y".repeat(half_line));

        assert!(read_on(&mut Forwards::from_start(&state.0)) == lines);
        lines.reverse();
        assert!(read_back(Backwards::from_end(&state.0).unwrap()) == lines);
    }
}

#[test]
fn following_loses_and_repeats_nothing_over_a_half_line_and_a_rotation() {
    let state = State::new();
    state.append(CURRENT, "one\ntw");
    let (earlier, mut later) = Forwards::from_end(&state.0).unwrap();
    assert!(read_on(&mut later).is_empty());

    state.append(CURRENT, "o\n");
    assert_eq!(read_back(earlier), ["one"]);

    fs::rename(state.0.join(CURRENT), state.0.join(OLDER)).unwrap();
    state.append(CURRENT, "three\n");
    assert_eq!(read_on(&mut later), ["two", "three"]);
    assert!(read_on(&mut later).is_empty());
}

#[test]
fn a_search_keeps_to_its_limits_and_passes_over_damage() {
    let state = State::new();
    state.append(OLDER, &(record(1) + &record(2)));
    state.append(CURRENT, &(record(3) + "\"line\" damaged\n" + &record(4)));

    let found = |most, files| -> Vec<u64> {
        let records = recent(&state.0, "\"line\"", most, files).unwrap();
        records.iter().map(|record| record.seq).collect()
    };
    assert_eq!(found(3, 2), [4, 3, 2]);
    assert_eq!(found(9, 1), [4, 3]);

    let older = Backwards::from_end(&state.0).unwrap();
    assert_eq!(read_back(older.skipping_files_from(3)).len(), 2);
}
