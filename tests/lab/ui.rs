//! The dashboard's API, as curl sees it.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::Value;

use super::commands::admin_command;
use super::output::Run;

/// A running `corvid-admin ui`.
pub struct Ui {
    pub base: String,
    pub token: String,
    pub pid: i32,
}

impl Ui {
    pub fn start() -> Ui {
        let mut child = admin_command("ui").start();
        let mut link = String::new();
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
        let mut curl = self.curl(route);
        curl.args(["-w", "\n%{http_code}"]);
        if let Some(body) = body {
            curl.args(["--json", &body.to_string()]);
        }

        let answer = curl.run().ok();
        let (body, status) = answer.rsplit_once('\n').unwrap();
        (
            status.parse().unwrap(),
            serde_json::from_str(body).unwrap_or(body.into()),
        )
    }
}
