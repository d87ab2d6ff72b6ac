//! Grants for a time. One that an operator names covers a template. One made from a call covers no more than that call.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::admission;
use super::config::{Host, Profile};
use super::order::Admitted;
use crate::core::line::quote_all;
use crate::core::policy::resolve::Resolved;
use crate::core::policy::{Action, Permit, Step};
use crate::core::wire::CallId;
use crate::core::wire::link::Input;
use crate::core::wire::operator::Grant;

#[derive(Default)]
pub struct Grants(RefCell<Vec<Held>>);

struct Held {
    view: Grant,
    host: Rc<Host>,
    /// None for a whole template.
    scope: Option<Scope>,
    expires: Instant,
}

/// What must be the same in a later call.
#[derive(Clone, PartialEq)]
struct Scope {
    /// The pipeline's words, or a put's path.
    words: String,
    /// The folder that each command runs in, and where its paths are and lead.
    places: Vec<String>,
    input: Input,
    /// Set if an earlier command may change what the paths lead to.
    whole_line: Option<String>,
}

/// A command that needs the operator, as a grant made from its call would cover it.
#[derive(Clone)]
pub struct Wanted {
    host: Rc<Host>,
    template: String,
    /// None if its template asks every time.
    scope: Option<Scope>,
}

/// Which commands of a line need the operator, and the grants that spare the others.
#[derive(Default)]
pub struct Clearance {
    pub wanted: Vec<Wanted>,
    pub spared_by: Vec<CallId>,
}

impl Grants {
    /// Whether some command needs the operator, unless a grant made from a call spares it.
    pub fn leave_asking(&self, profile: &Profile, host: &Host, permit: &Permit) -> bool {
        let is_spared = |step| {
            !always_asks(step)
                && self
                    .covering(profile, host, &template_of(step), None)
                    .is_some()
        };
        permit
            .script()
            .commands()
            .any(|step| admission::asks(host, step) && !is_spared(step))
    }

    /// The call's paths must have been resolved.
    pub fn clear(&self, admitted: &Admitted, line: &str, input: Input) -> Clearance {
        let Admitted {
            profile,
            host,
            permit,
            resolution,
            ..
        } = admitted;
        let mut resolved = resolution.iter().flat_map(|resolution| &resolution.steps);
        let mut clearance = Clearance::default();

        for pipeline in permit.script().pipelines() {
            let resolved: Vec<_> = resolved.by_ref().take(pipeline.commands.len()).collect();

            for step in pipeline
                .commands
                .iter()
                .filter(|step| admission::asks(host, step))
            {
                let template = template_of(step);
                if always_asks(step) {
                    clearance.wanted.push(Wanted {
                        host: host.clone(),
                        template,
                        scope: None,
                    });
                    continue;
                }

                let scope = Scope::of(&pipeline.commands, &resolved, line, input);
                match self.covering(profile, host, &template, Some(&scope)) {
                    Some(id) => clearance.spared_by.push(id),
                    None => clearance.wanted.push(Wanted {
                        host: host.clone(),
                        template,
                        scope: Some(scope),
                    }),
                }
            }
        }
        clearance
    }

    fn covering(
        &self,
        profile: &Profile,
        host: &Host,
        template: &str,
        scope: Option<&Scope>,
    ) -> Option<CallId> {
        let now = Instant::now();
        let covers = |held: &&Held| {
            held.expires > now
                && held.view.host == host.name
                && held.view.template == template
                && held
                    .view
                    .profile
                    .as_ref()
                    .is_none_or(|only| *only == profile.name)
                && (held.scope.is_none() || held.scope.as_ref() == scope)
        };
        self.0.borrow().iter().find(covers).map(|held| held.view.id)
    }

    pub fn add_for_template(
        &self,
        host: &Rc<Host>,
        template: &str,
        profile: Option<String>,
        time: Duration,
    ) -> Grant {
        self.add(host, template, None, profile, time)
    }

    pub fn add_for_call(&self, wanted: &[Wanted], profile: &str, time: Duration) -> Vec<Grant> {
        let mut made = Vec::new();
        for Wanted {
            host,
            template,
            scope,
        } in wanted
        {
            if scope.is_some() {
                made.push(self.add(host, template, scope.clone(), Some(profile.into()), time));
            }
        }
        made
    }

    fn add(
        &self,
        host: &Rc<Host>,
        template: &str,
        scope: Option<Scope>,
        profile: Option<String>,
        time: Duration,
    ) -> Grant {
        let view = Grant {
            id: CallId::random(),
            host: host.name.clone(),
            template: template.into(),
            only: scope.as_ref().map(|scope| scope.words.clone()),
            profile,
            expires_in: time.as_secs(),
        };
        self.0.borrow_mut().push(Held {
            view: view.clone(),
            host: host.clone(),
            scope,
            expires: Instant::now() + time,
        });
        view
    }

    pub fn list(&self) -> Vec<Grant> {
        self.retain(|_| true);
        let left = |held: &Held| {
            held.expires
                .saturating_duration_since(Instant::now())
                .as_secs()
        };
        self.0
            .borrow()
            .iter()
            .map(|held| Grant {
                expires_in: left(held),
                ..held.view.clone()
            })
            .collect()
    }

    pub fn revoke(&self, id: CallId) -> bool {
        self.0
            .borrow_mut()
            .extract_if(.., |held| held.view.id == id)
            .count()
            > 0
    }

    pub fn retain(&self, is_current: impl Fn(&Host) -> bool) {
        self.0
            .borrow_mut()
            .retain(|held| held.expires > Instant::now() && is_current(&held.host));
    }
}

impl Scope {
    fn of(steps: &[Step], resolved: &[&Resolved], line: &str, input: Input) -> Scope {
        let mut places = Vec::new();
        for step in resolved {
            places.push(step.cwd.clone());
            places.extend(
                step.places
                    .iter()
                    .flat_map(|place| [place.link.clone(), place.real.clone()]),
            );
        }

        // Each edit of a file has other content and another hash in its line, so this one goes by the path.
        if let [
            Step {
                action: Action::File(op),
                ..
            },
        ] = steps
        {
            let words = places.last().unwrap_or(&op.path).clone();
            if let Some(mode) = op.mode() {
                places.push(format!("mode {mode:o}"));
            }
            return Scope {
                words,
                places,
                input: Input::None,
                whole_line: None,
            };
        }

        let typed = |step: &Step| match &step.streams.input {
            Some(file) => format!("{} < {}", quote_all(&step.argv), quote_all(&[&file.text])),
            None => quote_all(&step.argv),
        };
        let words = steps.iter().map(typed).collect::<Vec<_>>().join(" | ");
        let is_unsettled = resolved
            .iter()
            .any(|step| step.follows_a_change && !step.places.is_empty());
        Scope {
            words,
            places,
            input,
            whole_line: is_unsettled.then(|| line.into()),
        }
    }
}

fn template_of(step: &Step) -> String {
    if step.prefix.sudo {
        format!("sudo {}", step.template())
    } else {
        step.template().into()
    }
}

fn always_asks(step: &Step) -> bool {
    step.run().is_some_and(|run| run.template.approval)
}
