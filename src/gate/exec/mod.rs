//! Running a recorded line: the evaluator's backend, its pipelines, and their processes.

mod backend;
mod environment;
mod file_test;
mod launch;
mod output;
mod pipeline;
mod prepare;
mod process;
pub mod program;
mod runner;
mod supervise;
pub mod temp;
mod trace;

pub use self::runner::{Ran, Runner};
