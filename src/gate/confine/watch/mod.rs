//! Answering the system calls that a command's seccomp filter passes on, and noting what was
//! withheld.
//!
//! The filter notifies the gate, and does not simply fail a call, for three reasons:
//!
//! - Landlock does not cover modes, owners and times, or which Unix socket is reached, and a
//!   filter cannot read a path. The gate can, and does those things for the command.
//! - A file with secret values is given as a view, which only the gate can make.
//! - A bare `EACCES` tells an agent nothing. The gate says what was withheld, and what grants it.
//!
//! A call continues only if its registers prove it harmless, or if Landlock will judge it next.
//! Where the decision rests on the command's memory, which it could change after we look, the gate
//! does the work itself on its own copy.
//!
//! `ruling` decides from the registers alone. `watcher` carries a ruling out, through the other
//! files here. `withheld` words the notices.

mod answer;
mod denial;
mod exposure;
mod marked;
mod processes;
mod reads;
mod ruling;
mod sockets;
#[cfg(test)]
mod tests;
mod watcher;
mod withheld;
mod writes;

pub use self::watcher::Watch;
pub use self::withheld::Conclusion;
