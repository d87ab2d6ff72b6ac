//! `--mcp`: an MCP server on standard input and output. Each tool call is one request to the
//! broker.

mod advice;
mod answer;
mod calls;
mod fixed;
mod pages;
mod screen;
mod server;
mod tools;

use rmcp::ServiceExt;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::DuplexStream;

use self::server::Server;
use super::args::Arguments;
use crate::core::wire::Ending;

pub async fn serve(arguments: &Arguments) -> Result<(), Ending> {
    let (from, to) = rmcp::transport::io::stdio_pipes();
    let (ours, theirs) = tokio::io::duplex(1 << 18);

    let carried = screen::carry(from, to, ours);
    let answered = answer_all(Server::new(arguments), theirs);
    tokio::try_join!(carried, answered)?;
    Ok(())
}

async fn answer_all(server: Server, client: DuplexStream) -> Result<(), Ending> {
    let (requests, answers) = tokio::io::split(client);
    let transport =
        AsyncRwTransport::new_server(requests, answers).with_max_line_length(screen::MAX_MESSAGE);

    let running = server.serve(transport).await.map_err(|error| {
        Ending::not_started(format!(
            "no MCP client spoke ({error}): see corvid-admin connect"
        ))
    })?;
    running.waiting().await.map_err(Ending::not_started)?;
    Ok(())
}
