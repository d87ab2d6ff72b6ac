//! Grants for a time. One that an operator names covers a template. One made from a call covers no
//! more than that call.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::broker::config::{Absent, Host, Profile, asks_about};
use crate::core::line::quote_all;
use crate::core::policy::resolve::{Resolution, Resolved};
use crate::core::policy::{Action, Permit, Step};
use crate::core::wire::CallId;
use crate::core::wire::link::Input;
use crate::core::wire::operator::Grant;

/// Says what the grants in force spare. It cannot add one.
pub struct Grants(Rc<RefCell<Vec<Held>>>);

/// Adds and revokes them.
pub struct Granter(Rc<RefCell<Vec<Held>>>);

/// A call on one host, as grants look at it.
pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub host: &'a Rc<Host>,
    pub permit: &'a Permit,
    pub resolution: Option<&'a Resolution>,
    pub line: &'a str,
    pub input: Input,
}

/// Which commands of a line need the operator, and the grants that spare the others.
#[derive(Default)]
pub struct Clearance {
    pub wanted: Vec<Wanted>,
    pub spared_by: Vec<CallId>,
}

/// A command that needs the operator, as a grant made from its call would cover it.
#[derive(Clone)]
pub struct Wanted {
    host: Rc<Host>,
    template: String,
    /// None if its template asks every time, so that no grant is made from it.
    scope: Option<Scope>,
}

struct Held {
    view: Grant,
    host: Rc<Host>,
    cover: Cover,
    expires: Instant,
}

#[derive(PartialEq)]
enum Cover {
    WholeTemplate,
    Only(Scope),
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

pub fn grants() -> (Grants, Granter) {
    let held = Rc::new(RefCell::default());
    (Grants(Rc::clone(&held)), Granter(held))
}

impl Grants {
    /// Whether some command needs the operator unless a grant made from a call spares it. That can
    /// be told before the line's paths are resolved.
    pub fn may_ask(&self, profile: &Profile, host: &Host, permit: &Permit) -> bool {
        for step in permit
            .script()
            .commands()
            .filter(|step| asks_about(host, step))
        {
            let whole = self.covering(profile, host, &template_of(step), &Cover::WholeTemplate);
            if always_asks(step) || whole.is_none() {
                return true;
            }
        }
        false
    }

    pub fn clear(&self, subject: &Subject) -> Clearance {
        let Subject { profile, host, .. } = *subject;
        let mut resolved = subject
            .resolution
            .map_or(&[][..], |resolution| &resolution.steps);
        let mut clearance = Clearance::default();

        for pipeline in subject.permit.script().pipelines() {
            let steps = &pipeline.commands;
            let of_pipeline = resolved.split_off(..steps.len()).unwrap_or_default();

            for step in steps.iter().filter(|step| asks_about(host, step)) {
                let template = template_of(step);
                if always_asks(step) {
                    clearance.wanted.push(Wanted {
                        host: host.clone(),
                        template,
                        scope: None,
                    });
                    continue;
                }

                let scope = Scope::of(steps, of_pipeline, subject);
                match self.covering(profile, host, &template, &Cover::Only(scope.clone())) {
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
        needed: &Cover,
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
                && (held.cover == Cover::WholeTemplate || held.cover == *needed)
        };
        self.0.borrow().iter().find(covers).map(|held| held.view.id)
    }
}

impl Granter {
    pub fn add_for_template(
        &self,
        host: &Rc<Host>,
        template: &str,
        profile: Option<String>,
        time: Duration,
    ) -> Grant {
        self.add(host, template, Cover::WholeTemplate, profile, time)
    }

    pub fn add_for_call(&self, wanted: Vec<Wanted>, profile: &str, time: Duration) -> Vec<Grant> {
        let mut made = Vec::new();
        for Wanted {
            host,
            template,
            scope,
        } in wanted
        {
            if let Some(scope) = scope {
                made.push(self.add(
                    &host,
                    &template,
                    Cover::Only(scope),
                    Some(profile.into()),
                    time,
                ));
            }
        }
        made
    }

    fn add(
        &self,
        host: &Rc<Host>,
        template: &str,
        cover: Cover,
        profile: Option<String>,
        time: Duration,
    ) -> Grant {
        let only = match &cover {
            Cover::WholeTemplate => None,
            Cover::Only(scope) => Some(scope.words.clone()),
        };
        let view = Grant {
            id: CallId::random(),
            host: host.name.clone(),
            template: template.into(),
            only,
            profile,
            expires_in: time.as_secs(),
        };

        let held = Held {
            view: view.clone(),
            host: host.clone(),
            cover,
            expires: Instant::now() + time,
        };
        self.0.borrow_mut().push(held);
        view
    }

    pub fn list(&self) -> Vec<Grant> {
        self.retain(|_| true);

        let mut views = Vec::new();
        for held in self.0.borrow().iter() {
            let expires_in = held
                .expires
                .saturating_duration_since(Instant::now())
                .as_secs();
            views.push(Grant {
                expires_in,
                ..held.view.clone()
            });
        }
        views
    }

    pub fn revoke(&self, id: CallId) -> Result<(), Absent> {
        let mut all = self.0.borrow_mut();
        let Some(index) = all.iter().position(|held| held.view.id == id) else {
            return Err(Absent(format!(
                "there is no grant {id}: see corvid-admin grant list"
            )));
        };
        all.remove(index);
        Ok(())
    }

    /// Keeps those that have not expired, and whose host `is_current`.
    pub fn retain(&self, is_current: impl Fn(&Host) -> bool) {
        let now = Instant::now();
        self.0
            .borrow_mut()
            .retain(|held| held.expires > now && is_current(&held.host));
    }
}

impl Scope {
    fn of(steps: &[Step], resolved: &[Resolved], subject: &Subject) -> Scope {
        let mut places = Vec::new();
        for step in resolved {
            places.push(step.cwd.clone());
            for place in &step.places {
                places.push(place.link.clone());
                places.push(place.real.clone());
            }
        }

        // Each edit of a file has other content and another hash in its line, so it goes by path.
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

        let words = steps.iter().map(as_typed).collect::<Vec<_>>().join(" | ");
        let is_unsettled = |step: &Resolved| step.follows_a_change && !step.places.is_empty();
        let whole_line = resolved
            .iter()
            .any(is_unsettled)
            .then(|| subject.line.into());
        Scope {
            words,
            places,
            input: subject.input,
            whole_line,
        }
    }
}

fn as_typed(step: &Step) -> String {
    match &step.streams.input {
        Some(file) => format!("{} < {}", quote_all(&step.argv), quote_all(&[&file.text])),
        None => quote_all(&step.argv),
    }
}

fn template_of(step: &Step) -> String {
    if step.prefix.sudo {
        return format!("sudo {}", step.template());
    }
    step.template().into()
}

fn always_asks(step: &Step) -> bool {
    step.run().is_some_and(|run| run.template.approval)
}
