//! What an agent is shown in place of a secret, or of a byte that is not UTF-8, must never be written back.

use memchr::memmem;

use super::input::Stdin;
use super::mask::REDACTED;
use super::pipeline::Order;
use crate::line::Refusal;
use crate::policy::Class;

const STAND_INS: [(&str, &str); 2] =
    [(REDACTED, "a value that you were not shown"), ("\u{fffd}", "a byte that is not UTF-8")];

/// Whether content could fail [`check`]. A program or an archive may hold these bytes by chance.
pub fn may_be_in(content: &[u8]) -> bool {
    let start = &content[..content.len().min(8000)];
    !start.contains(&0) && STAND_INS.iter().any(|(text, _)| memmem::find(content, text.as_bytes()).is_some())
}

/// Refuses new content that has more stand-ins than the old really had.
pub fn check(subject: &str, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
    if !may_be_in(new) {
        return Ok(());
    }
    for (text, meaning) in STAND_INS {
        if memmem::find_iter(new, text).count() > memmem::find_iter(old, text).count() {
            return Err(Refusal::new(subject, format!("the new text holds {text}, which stands for {meaning}"))
                .hint("--edit with only the text to change, which leaves the rest as it is"));
        }
    }
    Ok(())
}

/// The same for a line that changes things, in its words and in its input.
pub fn check_order(order: &Order, class: Class) -> Result<(), Refusal> {
    if class == Class::Read {
        return Ok(());
    }
    check("(the line)", &[], order.line.as_bytes())?;
    match &order.stdin {
        Stdin::Spooled(spool) => check("(standard input)", &[], &spool.bytes),
        _ => Ok(()),
    }
}
