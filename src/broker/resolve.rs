//! Learning where a line's paths lead before the operator is asked, and putting that into words for them.

use tokio::time::timeout;

use super::Broker;
use super::link::Event;
use super::order::Admitted;
use crate::core::line::Refusal;
use crate::core::policy::Permit;
use crate::core::policy::resolve::{Fate, Resolution, names_paths};
use crate::core::wire::link::{Call, Input, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, Ending, Outcome};

/// The most that a server may say about one line's paths.
const MAX_ANSWER: usize = 8 << 20;
/// The most paths of one command that are written out.
const MAX_SHOWN: usize = 200;

impl Broker {
    /// Resolves the paths of a call that may need the operator. One that the role cannot reach ends the call here.
    pub(super) async fn resolve(
        &'static self,
        admitted: &mut Admitted,
        line: &str,
    ) -> Result<(), Ending> {
        if !admitted.asks || !names_paths(&admitted.permit) {
            return Ok(());
        }
        self.rates.check(&admitted.profile, &admitted.host)?;

        let limit = admitted.permit.timeout() + self.policy().connect_timeout;
        let silent = |_| {
            Ending::not_started(format!(
                "{} did not say in time where the paths lead",
                admitted.host.name
            ))
        };
        let answer = timeout(limit, self.ask_server(admitted, line))
            .await
            .map_err(silent)??;

        let malformed =
            || Ending::not_started("the gate's account of the line's paths is malformed");
        let resolution: Resolution = serde_json::from_slice(&answer).map_err(|_| malformed())?;
        if resolution.steps.len() != admitted.permit.script().commands().count() {
            return Err(malformed());
        }
        admitted.resolution = Some(resolution);
        Ok(())
    }

    async fn ask_server(&'static self, admitted: &Admitted, line: &str) -> Result<Vec<u8>, Ending> {
        let Admitted { host, permit, .. } = admitted;
        let mut may_retry = true;

        loop {
            let link = self
                .link(host, permit.needs_root())
                .await
                .map_err(Ending::not_started)?;
            let id = CallId::random();
            let mut call = Call::new(id, line, permit.class(), Input::None, permit.timeout());
            call.signature = self.sign(Purpose::to_resolve(&call), host, &link, id);
            let exchange = link.begin(id, &ToGate::Resolve(call));

            let mut answer = Vec::new();
            let lost = loop {
                match exchange.next().await {
                    Event::Output(_, bytes) if answer.len() < MAX_ANSWER => answer.extend(bytes),
                    Event::Output(..) => {
                        exchange.cancel();
                        let reason = "it names too many paths to put before an operator";
                        return Err(Refusal::new(line, reason)
                            .hint("their folder, or a narrower pattern")
                            .into());
                    }
                    Event::End(Ending {
                        outcome: Outcome::Done,
                        ..
                    }) => return Ok(answer),
                    Event::End(
                        ending @ Ending {
                            outcome: Outcome::Refused,
                            ..
                        },
                    ) => {
                        return Err(self.annotate(&link, host, permit, ending));
                    }
                    Event::End(ending) => {
                        return Err(Ending::not_started(ending.message.unwrap_or_default()));
                    }
                    Event::Lost(reason) => break reason,
                }
            };

            // The link may have gone stale while it was idle.
            self.pool.discard(&link);
            if !std::mem::take(&mut may_retry) {
                return Err(Ending::not_started(format!(
                    "the link to {} was lost ({lost})",
                    host.name
                )));
            }
        }
    }
}

/// The lines that the operator reads beside the call.
pub fn describe(permit: &Permit, resolution: &Resolution) -> Vec<String> {
    let mut lines = Vec::new();
    let is_alone = resolution.steps.len() == 1;

    for (step, resolved) in permit.script().commands().zip(&resolution.steps) {
        let name = step.run().map_or(step.template(), |run| &run.typed);
        match &resolved.fate {
            Fate::CannotEnter(folder) => {
                lines.push(format!("warning: cd fails, since {folder} is not a folder"))
            }
            Fate::Skipped if step.run().is_some() => {
                lines.push(format!(
                    "warning: {name} will not run after that cd, so its paths are not shown"
                ));
            }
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
            lines.push(format!(
                "{subject}names {} more paths",
                resolved.places.len() - MAX_SHOWN
            ));
        }

        if resolved.follows_a_change {
            lines.push(format!("warning: an earlier command of the line may change what the paths of {name} lead to"));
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
