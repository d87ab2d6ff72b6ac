//! What all the calls of one SSH or SFTP session share.

use super::broker::{Call, Input};
use crate::core::wire::agent::{Ask, Destination, FileAction, Patience};

#[derive(Clone)]
pub struct Remote {
    pub to: Destination,
    pub task: Option<String>,
    pub patience: Patience,
}

impl Remote {
    pub fn run(&self, line: String, input: Input) -> Call {
        let ask = Ask::Run {
            to: self.to.clone(),
            line,
            only_reads: false,
            patience: self.patience,
        };
        Call {
            ask,
            task: self.task.clone(),
            input,
        }
    }

    pub fn file(&self, path: &str, action: FileAction, input: Input) -> Call {
        let ask = Ask::File {
            to: self.to.clone(),
            path: path.into(),
            action,
            patience: self.patience,
        };
        Call {
            ask,
            task: self.task.clone(),
            input,
        }
    }
}
