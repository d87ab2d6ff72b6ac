//! `agent add`, `remove`, `enable` and `disable`.

use std::rc::Rc;

use toml_edit::{Array, Item, Table};

use super::config::{Profile, check_name, uid_of, user_name};
use super::{Broker, document};
use crate::core::wire::audit::hash;
use crate::core::wire::operator::{Done, Failure, ProfileView};
use crate::os;

impl Broker {
    pub(super) fn profile_views(&self) -> Vec<ProfileView> {
        let view = |profile: &Rc<Profile>| ProfileView {
            name: profile.name.clone(),
            user: profile.uid.map_or("(gone)".into(), user_name),
            hosts: profile.hosts.iter().cloned().collect(),
            has_token: profile.token_sha256.is_some(),
            only_reads: profile.only_reads,
            disabled: profile.disabled,
        };
        self.policy().profiles.values().map(view).collect()
    }

    pub(super) fn add_agent(
        &self,
        name: &str,
        user: &str,
        hosts: &[String],
        with_token: bool,
        only_reads: bool,
    ) -> Result<Done, Failure> {
        check_name(name)?;
        uid_of(user).ok_or_else(|| format!("there is no account `{user}` on this machine"))?;
        let token = with_token.then(|| data_encoding::HEXLOWER.encode(&os::random::<24>()));
        let mut change = self.begin_change();
        self.edit_config(&mut change, |document| {
            let mut agent = Table::from_iter([("user", user)]);
            token.iter().for_each(|token| document::set(&mut agent, "token_sha256", hash(token.as_bytes())));
            document::set(&mut agent, "hosts", Array::from_iter(hosts));
            if only_reads {
                document::set(&mut agent, "only_reads", true);
            }
            match document::section(document, "agents")?.insert(name, Item::Table(agent)) {
                Some(_) => {
                    Err(format!("corvid.toml already has a profile {name}: edit it there, or choose another name"))
                }
                None => Ok(()),
            }
        })?;
        self.finish_change(change)?;
        let token = token.map(|token| {
            format!("give the agent this, which is not shown again:\nCORVID_SSH_TOKEN={token}")
        });
        Ok(Done {
            messages: [format!("added profile {name}")]
                .into_iter()
                .chain(token)
                .collect(),
            confirm: None,
        })
    }

    pub(super) fn remove_agent(&self, name: &str) -> Result<Done, Failure> {
        self.edit_agent(name, "removed", |document| {
            document::remove_member(document, "agents", name)
        })
    }

    pub(super) fn enable_agent(&self, name: &str, enabled: bool) -> Result<Done, Failure> {
        self.edit_agent(
            name,
            if enabled { "enabled" } else { "disabled" },
            |document| {
                document::member(document, "agents", name)
                    .into_iter()
                    .for_each(|agent| document::set(agent, "disabled", !enabled));
                Ok(())
            },
        )
    }

    fn edit_agent(
        &self,
        name: &str,
        did: &str,
        edit: impl Fn(&mut toml_edit::DocumentMut) -> Result<(), String>,
    ) -> Result<Done, Failure> {
        if !self.policy().profiles.contains_key(name) {
            return Err(
                format!("there is no agent profile `{name}`: corvid.toml lists them").into(),
            );
        }
        let mut change = self.begin_change();
        self.edit_config(&mut change, edit)?;
        self.finish_change(change)?;
        Ok(Done::saying(format!("{did} profile {name}")))
    }
}
