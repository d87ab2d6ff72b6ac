//! How large a line may be.

/// In bytes.
pub const MAX_LINE: usize = 32 * 1024;
pub const MAX_COMMANDS: usize = 64;
/// Counted after `{a,b}` lists are expanded.
pub const MAX_WORDS: usize = 2048;
