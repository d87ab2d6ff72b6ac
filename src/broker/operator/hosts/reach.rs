//! Trying a server without running anything on it.

use std::time::Instant;

use russh::Disconnect;
use tokio::time::timeout;

use crate::broker::transport::{self, Links};
use crate::broker::vault::Applied;
use crate::core::wire::operator::{Done, Failure};

/// Connects, checks the pin and logs in. It opens no session, so nothing runs.
pub async fn test(links: &Links, applied: &Applied, name: &str) -> Result<Done, Failure> {
    let host = applied.policy().host(name)?.clone();

    let began = Instant::now();
    let attempt = links.within_connect_timeout(links.log_in(&host, None));
    let connection = attempt.await.map_err(|failed| failed.message)?;
    let login = began.elapsed().as_millis();

    let patience = applied.policy().connect_timeout;
    let round_trip = timeout(patience, transport::ping(&connection)).await??;
    links.health.note_latency(host.name.clone(), round_trip);
    let latency = links.health.latency_ms(&host).unwrap_or_default();

    connection
        .disconnect(Disconnect::ByApplication, "", "")
        .await?;
    Ok(Done::saying(format!(
        "{}: the pin matches, logged in as {} in {login} ms, latency {latency:.1} ms",
        host.name, host.target.user
    )))
}

/// The key that a server presents. Nothing vouches for it until the operator does.
pub async fn probe(
    links: &Links,
    address: &str,
    port: u16,
    jump: Option<&str>,
) -> Result<String, Failure> {
    let attempt = links.within_connect_timeout(async {
        let via = links.tunnel(jump).await?;
        transport::probe(address, port, via.as_deref()).await
    });

    match attempt.await {
        Ok(pin) => Ok(pin.to_string()),
        Err(failed) => Err(failed.message.into()),
    }
}
