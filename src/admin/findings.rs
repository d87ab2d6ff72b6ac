//! Showing the results of checks, for `doctor` and `enrol`.

use super::error::Error;
use super::terminal::say;
use crate::core::line::visible;
use crate::core::wire::operator::Finding;

/// `label` marks it if it failed.
pub fn show(finding: &Finding, label: &str) -> Result<(), Error> {
    let Some(fix) = &finding.fix else {
        return say(format!("  ok    {}", visible(&finding.what)));
    };

    // Further lines are indented, so that a server's words cannot pass for another finding.
    let what = finding.what.replace('\n', "\n        ");
    say(format!("  {label}  {what}\n        fix: {fix}"))
}

pub fn require_none_failed<'a>(findings: impl Iterator<Item = &'a Finding>) -> Result<(), Error> {
    let failed = findings.filter(|finding| finding.fix.is_some()).count();
    if failed > 0 {
        return Err(format!("checks that failed: {failed}").into());
    }
    Ok(())
}
