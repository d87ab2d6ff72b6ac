//! Why an SFTP request failed.

use std::{env, io};

use russh_sftp::protocol::{Status, StatusCode};

use crate::core::line::Refusal;

pub struct Failed {
    pub code: StatusCode,
    pub message: String,
    /// The code alone tells it, as of a missing file.
    pub is_routine: bool,
}

impl Failed {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Failed {
        Failed {
            code,
            message: message.into(),
            is_routine: matches!(code, StatusCode::Eof | StatusCode::NoSuchFile),
        }
    }

    pub fn other(message: impl Into<String>) -> Failed {
        Failed::new(StatusCode::Failure, message)
    }

    pub fn end_of_file() -> Failed {
        Failed::new(StatusCode::Eof, "End of file")
    }

    pub fn exists() -> Failed {
        Failed {
            is_routine: true,
            ..Failed::other("File exists")
        }
    }

    pub fn wrong_handle() -> Failed {
        Failed::other("the handle is not open for that")
    }

    pub fn status(self, id: u32) -> Status {
        Status {
            id,
            status_code: self.code,
            error_message: self.message,
            language_tag: String::new(),
        }
    }
}

/// The only local files are the copies that handles stand for.
impl From<io::Error> for Failed {
    fn from(error: io::Error) -> Failed {
        let folder = env::temp_dir();
        Failed::other(format!(
            "cannot keep the file in {}: {error}",
            folder.display()
        ))
    }
}

impl From<Refusal> for Failed {
    fn from(refusal: Refusal) -> Failed {
        Failed::new(StatusCode::PermissionDenied, refusal.to_string())
    }
}
