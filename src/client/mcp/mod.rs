//! `--mcp`: an MCP server on standard input and output. Each tool call is one request to the broker.

mod calls;
mod pages;
mod screen;
mod tools;

use std::sync::{Mutex, MutexGuard, PoisonError};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};
use tokio::task::spawn_blocking;

use self::calls::Call;
use self::pages::{Answer, Pages, Shape};
use super::args::Arguments;
use super::broker::{Collected, Connection, Input};
use super::files;
use crate::core::wire::agent::{Ask, Patience};
use crate::core::wire::{Ending, Outcome};

const PAGE_SIZE: usize = 20_000;
/// Clients commonly give up on a call after a minute.
const LEAVE_AFTER: u32 = 45;

const INSTRUCTIONS: &str = "Runs commands on servers, under the operator's policy. Start with list_hosts and \
    describe_host, and prefer read to run. A refusal names the nearest allowed form. If the outcome is waiting, running \
    or unknown, never send the call again: pass its id to result. Only the operator can approve, and not through you.";

struct Server {
    patience: Patience,
    task: Option<String>,
    pages: Mutex<Pages>,
}

pub async fn serve(arguments: &Arguments) -> Result<(), Ending> {
    let for_running = arguments.leave_after.unwrap_or(LEAVE_AFTER);
    let server = Server {
        patience: Patience {
            for_approval: arguments.wait.unwrap_or(0),
            for_running: Some(for_running),
            peeks: false,
        },
        task: arguments.task.clone(),
        pages: Pages::new(arguments.page_size.unwrap_or(PAGE_SIZE)).into(),
    };
    let not_mcp = |error| {
        Ending::not_started(format!(
            "no MCP client spoke ({error}): see corvid-admin connect"
        ))
    };

    let (from, to) = rmcp::transport::io::stdio_pipes();
    let (ours, theirs) = tokio::io::duplex(1 << 18);
    let served = async {
        let (requests, answers) = tokio::io::split(theirs);
        let transport = AsyncRwTransport::new_server(requests, answers)
            .with_max_line_length(screen::MAX_MESSAGE);
        let running = server.serve(transport).await.map_err(not_mcp)?;
        running
            .waiting()
            .await
            .map(drop)
            .map_err(Ending::not_started)
    };
    tokio::try_join!(screen::carry(from, to, ours), served).map(drop)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("corvid-ssh", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    /// With the broker down the fixed tools are still listed, and each says why it cannot work.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let own = spawn_blocking(tools::of_roles)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        let all = tools::fixed().chain(
            own.iter()
                .map(|(name, template)| tools::describe(name, template)),
        );
        let all = serde_json::from_value(all.take(tools::MAX_LISTED).collect())
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(all))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let answered = tokio::select! {
            answered = self.call(&request.name, request.arguments.unwrap_or_default()) => answered,
            // Dropping the call closes its connection, which stops a read.
            () = context.ct.cancelled() => Err(Ending::new(Outcome::Cancelled, "cancelled by the client")),
        };
        match answered.transpose() {
            Some(answered) => Ok(answered
                .unwrap_or_else(|ending| self.pages().first(ending.into()))
                .into()),
            None => Err(ErrorData::invalid_params(
                format!("there is no tool `{}`", request.name),
                None,
            )),
        }
    }
}

impl Server {
    /// None if there is no such tool.
    async fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<Option<CallToolResult>, Ending> {
        let (ask, input, shape) = if tools::is_fixed(name) {
            match Call::parse(name, arguments)? {
                Call::NextPage { cursor } => return self.pages().next(&cursor).map(Some),
                call => call.request(self.patience)?,
            }
        } else {
            let Some(template) = spawn_blocking(tools::of_roles)
                .await
                .map_err(Ending::not_started)??
                .remove(name)
            else {
                return Ok(None);
            };
            (
                calls::of_template(&template, &arguments, self.patience)?,
                None,
                Shape::Command,
            )
        };
        let answer = self.ask(ask, input, shape).await?;
        Ok(Some(self.pages().first(answer)))
    }

    async fn ask(&self, ask: Ask, input: Input, shape: Shape) -> Result<Answer, Ending> {
        let ((connection, _hangup), task) = (Connection::with_hangup()?, self.task.clone());
        let call = spawn_blocking(move || {
            let mut collected = Collected::default();
            let (id, ending) = files::perform(connection, (ask, task, input), &mut collected);
            Answer::new(shape, id, ending, collected)
        });
        call.await
            .map_err(|error| Ending::new(Outcome::Unknown, error))
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
