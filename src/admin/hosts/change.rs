//! Sending a host's settings to the broker.

use crate::admin::broker::Broker;
use crate::admin::cli::SettingArguments;
use crate::admin::error::Error;
use crate::admin::terminal::{self, show};
use crate::core::wire::operator::{Done, HostSettings, Request};

#[derive(Clone, Copy)]
pub enum Change {
    Add,
    Set,
}

/// A role whose file has never been applied is shown first, since an agent may have written it.
pub fn send(
    broker: &mut Broker,
    change: Change,
    name: &str,
    settings: &HostSettings,
) -> Result<(), Error> {
    let first: Done = broker.ask(&change.request(name, settings, None))?;
    show(&first)?;
    let Some(digest) = first.confirm else {
        return Ok(());
    };

    if terminal::is_interactive() && !terminal::confirms("This role is new. Apply it?")? {
        return Err("nothing was changed".into());
    }

    let second: Done = broker.ask(&change.request(name, settings, Some(digest)))?;
    if second.confirm.is_some() {
        return Err("the role's file changed after it was shown, so nothing was changed".into());
    }
    show(&second)
}

impl Change {
    fn request(
        self,
        name: &str,
        settings: &HostSettings,
        confirmed_role: Option<String>,
    ) -> Request {
        let name = name.into();
        let settings = settings.clone();
        match self {
            Change::Add => Request::HostAdd {
                name,
                settings,
                confirmed_role,
            },
            Change::Set => Request::HostSet {
                name,
                settings,
                confirmed_role,
            },
        }
    }
}

pub fn settings(arguments: SettingArguments) -> HostSettings {
    let mut settings = HostSettings {
        role: arguments.role,
        grant_to: arguments.agent,
        label: arguments.label,
        tags: arguments.tag,
        safety: arguments.safety,
        jump: arguments.jump,
        read: arguments.read,
        write: arguments.write,
        ..HostSettings::default()
    };

    if let Some(tags) = &mut settings.tags {
        tags.retain(|tag| !tag.is_empty());
    }
    if arguments.plain || arguments.gated {
        settings.plain = Some(arguments.plain);
    }
    for template in arguments.allow {
        settings.allow.push((template, arguments.class));
    }
    settings
}
