//! `audit reconcile`: fetching the record that a host's gate keeps.

use super::examine::read_record;
use crate::broker::transport::{Links, Stage};
use crate::broker::vault::{Applied, Signer};
use crate::core::wire::operator::Failure;

const NO_GATE: &str = "a plain host has no gate, and so no record";

pub async fn fetch(
    links: &Links,
    signer: &Signer,
    applied: &Applied,
    name: &str,
) -> Result<String, Failure> {
    let host = applied.policy().host(name)?.clone();
    if host.plain {
        return Err(NO_GATE.into());
    }

    let session = links.session(&host, Stage::Account).await?;
    let link = session.link().ok_or(NO_GATE)?;
    read_record(signer, applied, &host, link).await
}
