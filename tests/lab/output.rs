//! What a program gave, and the checks on it.

use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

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
        let wanted = format!("wanted {status} and {reason:?}");
        assert_eq!(self.status, status, "{wanted}: {self:#?}");
        assert!(self.stderr.contains(reason), "{wanted}: {self:#?}");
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
