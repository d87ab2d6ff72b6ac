//! Where a line's paths lead, in words for the operator.

use crate::core::policy::Permit;
use crate::core::policy::resolve::{Fate, Resolution};

/// The most paths of one command that are written out.
const MAX_SHOWN: usize = 200;

pub(super) fn describe(permit: &Permit, resolution: &Resolution) -> Vec<String> {
    let mut lines = Vec::new();
    let is_alone = resolution.steps.len() == 1;

    for (step, resolved) in permit.script().commands().zip(&resolution.steps) {
        let name = step.run().map_or(step.template(), |run| &run.typed);
        match &resolved.fate {
            Fate::CannotEnter(folder) => {
                lines.push(format!("warning: cd fails, since {folder} is not a folder"))
            }
            Fate::Skipped if step.run().is_some() => lines.push(format!(
                "warning: {name} will not run after that cd, so its paths are not shown"
            )),
            _ => {}
        }
        if resolved.places.is_empty() {
            continue;
        }

        let subject = if is_alone {
            String::new()
        } else {
            format!("{name} ")
        };
        for place in resolved.places.iter().take(MAX_SHOWN) {
            let verb = if place.is_changed { "changes" } else { "uses" };
            lines.push(format!("{subject}{verb} {place}"));
        }
        if resolved.places.len() > MAX_SHOWN {
            let more = resolved.places.len() - MAX_SHOWN;
            lines.push(format!("{subject}names {more} more paths"));
        }

        if resolved.follows_a_change {
            lines.push(format!(
                "warning: an earlier command of the line may change what the paths of {name} lead \
                 to"
            ));
        }
        for path in &resolved.denied {
            lines.push(format!(
                "warning: {name} may change or remove {path}, which the role keeps from the agent"
            ));
        }
        if resolved.is_search_cut {
            lines.push(format!(
                "warning: {name} may change or remove other such files; the search was cut short"
            ));
        }
    }
    lines
}
