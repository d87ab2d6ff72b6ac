//! `doctor`'s part on a server: showing that the gate refuses what it must, and runs what it
//! should.

mod call;
mod gate;
mod gate_record;
mod host;
mod packs;
mod ways_in;

pub use self::gate_record::read_record;
pub use self::host::examine;
