//! The broker's part of `host rotate`: a login key to change to.

use std::cell::RefCell;
use std::collections::HashMap;

use super::editor::Editor;
use crate::broker::config::{Host, document};
use crate::broker::transport::{Failed, Link, Links, Stage};
use crate::broker::vault::{Login, Secret, login_keys};
use crate::core::wire::operator::{Done, Failure};

/// By host, the login keys that a rotation has made and not yet changed to.
#[derive(Default)]
pub struct Rotations(RefCell<HashMap<String, Secret>>);

impl Rotations {
    /// Makes a key that stays in memory until it is used, and returns its public half.
    pub(super) fn make_key(&self, editor: &Editor, name: &str) -> Result<String, Failure> {
        let name = editor.policy().host(name)?.name.clone();
        let secret = login_keys::generate(&editor.keys(), &name)?;
        let public = secret.public.clone().unwrap_or_default();

        self.0.borrow_mut().insert(name, secret);
        Ok(public)
    }

    /// Changes to that key, once it has been seen to reach the gate.
    pub(super) async fn use_key(
        &self,
        editor: &Editor,
        links: &Links,
        name: &str,
    ) -> Result<Done, Failure> {
        let host = editor.policy().host(name)?.clone();
        let Some(secret) = self.0.borrow_mut().remove(&host.name) else {
            return Err("no new key was made for it: rotate again".into());
        };
        let keys = editor.keys();

        let attempt = reach_gate(links, &host, &secret);
        if let Err(failed) = links.within_connect_timeout(attempt).await {
            return Err(format!("the old key stays in use: {}", failed.message).into());
        }

        // Another operator may have acted during the wait. The key was tried on this target only,
        // and opens only with these keys.
        if editor.policy().host(name)?.target != host.target || !editor.still_has(&keys) {
            let message =
                "the host or the passphrase changed meanwhile, so the old key stays in use";
            return Err(message.into());
        }

        change_to(editor, &host, secret)?;
        Ok(Done::saying(format!(
            "{} now logs in with its new key",
            host.name
        )))
    }

    /// For when the passphrase that sealed them has changed.
    pub(super) fn forget_all(&self) {
        self.0.borrow_mut().clear();
    }
}

async fn reach_gate(links: &Links, host: &Host, secret: &Secret) -> Result<(), Failed> {
    let connection = links.log_in(host, Some(secret)).await?;
    Link::open(connection, Stage::Account, |_| {}).await?;
    Ok(())
}

fn change_to(editor: &Editor, host: &Host, secret: Secret) -> Result<(), Failure> {
    let mut draft = editor.draft();
    draft.edit_config(|config| {
        if let Some(entry) = document::member(config, "hosts", &host.name) {
            document::unset(entry, "credential");
        }
        Ok(())
    })?;

    let login = Login {
        secret,
        shared: None,
        target: Some(host.target.clone()),
    };
    editor.commit_draft_and_login(draft, &host.name, login)?;
    Ok(())
}
