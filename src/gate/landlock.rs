//! Whether there is Landlock, and what its version can judge.

use std::num::NonZeroU8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Landlock {
    /// The kernel has none, or the command's template does without.
    Absent,
    Abi(NonZeroU8),
}

impl Landlock {
    /// The kernel, the options and the link all write "none" as 0.
    pub fn from_number(abi: u8) -> Landlock {
        match NonZeroU8::new(abi) {
            Some(abi) => Landlock::Abi(abi),
            None => Landlock::Absent,
        }
    }

    pub fn number(self) -> u8 {
        match self {
            Landlock::Absent => 0,
            Landlock::Abi(abi) => abi.get(),
        }
    }

    pub fn is_present(self) -> bool {
        self != Landlock::Absent
    }

    /// The first ABI refuses every rename or link from one folder to another.
    pub fn refuses_moves_between_folders(self) -> bool {
        matches!(self, Landlock::Abi(abi) if abi.get() == 1)
    }

    /// Before the third ABI, it lets any file be truncated.
    pub fn overlooks_truncation(self) -> bool {
        matches!(self, Landlock::Abi(abi) if abi.get() < 3)
    }
}
