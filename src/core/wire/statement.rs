//! What the broker signs. A signature is good for one purpose, on one link, to one account of one
//! server.

use serde::Serialize;

use super::link::{Call, Input, VERSION};
pub use super::signature::{Addressee, Signature};
use super::{CallId, frame};
use crate::core::policy::Class;

/// A variant's position is part of what is signed, so a new one goes last.
#[derive(Clone, Copy, Serialize)]
pub enum Purpose<'a> {
    Run {
        line: &'a str,
        class: Class,
        input: Input,
        paths: Option<[u8; 32]>,
    },
    Resolve {
        line: &'a str,
        class: Class,
    },
    Query,
    Record,
}

#[derive(Serialize)]
pub struct Statement<'a> {
    pub purpose: Purpose<'a>,
    pub to: &'a Addressee,
    pub challenge: &'a [u8; 32],
    pub id: CallId,
}

impl Statement<'_> {
    pub fn bytes(&self) -> Vec<u8> {
        frame::encode(&("corvid-ssh statement", VERSION, self))
    }
}

impl<'a> Purpose<'a> {
    pub fn to_run(call: &'a Call) -> Self {
        Purpose::Run {
            line: &call.line,
            class: call.class,
            input: call.input,
            paths: call.paths,
        }
    }

    pub fn to_resolve(call: &'a Call) -> Self {
        Purpose::Resolve {
            line: &call.line,
            class: call.class,
        }
    }
}
