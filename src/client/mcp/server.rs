//! The reply to each MCP request.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, Value};
use tokio::task::spawn_blocking;

use super::answer::Answer;
use super::calls::{self, Call, ToolRequest};
use super::pages::Pages;
use super::tools::{self, OfRoles};
use crate::client::args::Arguments;
use crate::client::broker::{self, Collected, Connection};
use crate::client::transfer;
use crate::core::wire::agent::Patience;
use crate::core::wire::{Ending, Outcome};

const PAGE_SIZE: usize = 20_000;
/// Clients commonly give up on a call after a minute.
const LEAVE_AFTER: u32 = 45;

const INSTRUCTIONS: &str = "\
    Runs commands on servers, under the operator's policy. Start with list_hosts and \
    describe_host, and prefer read to run. A refusal names the nearest allowed form. If the \
    outcome is waiting, running or unknown, never send the call again: pass its id to result. \
    Only the operator can approve, and not through you.";

pub struct Server {
    patience: Patience,
    task: Option<String>,
    pages: Mutex<Pages>,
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
        let of_roles = tools_of_roles().await.unwrap_or_default();
        let all = serde_json::from_value(tools::list(&of_roles))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(all))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = &request.name;
        let answered = tokio::select! {
            answered = self.call(name, request.arguments.unwrap_or_default()) => answered,
            // Dropping the call closes its connection, which stops a read.
            () = context.ct.cancelled() => {
                Err(Ending::new(Outcome::Cancelled, "cancelled by the client"))
            }
        };

        match answered {
            Ok(Some(result)) => Ok(result.into()),
            Ok(None) => Err(ErrorData::invalid_params(
                format!("there is no tool `{name}`"),
                None,
            )),
            Err(ending) => Ok(self.pages().first(ending.into()).into()),
        }
    }
}

impl Server {
    pub fn new(arguments: &Arguments) -> Server {
        Server {
            patience: Patience {
                for_approval: arguments.wait.unwrap_or(0),
                for_running: Some(arguments.leave_after.unwrap_or(LEAVE_AFTER)),
                peeks: false,
            },
            task: arguments.task.clone(),
            pages: Pages::new(arguments.page_size.unwrap_or(PAGE_SIZE)).into(),
        }
    }

    /// None if there is no such tool.
    async fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Result<Option<CallToolResult>, Ending> {
        let request = if tools::is_fixed(name) {
            match Call::parse(name, arguments)? {
                Call::NextPage { cursor } => return self.pages().next(&cursor).map(Some),
                call => call.request(self.patience)?,
            }
        } else {
            let Some(template) = tools_of_roles().await?.remove(name) else {
                return Ok(None);
            };
            calls::of_template(&template, &arguments, self.patience)?
        };

        let answer = self.send(request).await?;
        Ok(Some(self.pages().first(answer)))
    }

    async fn send(&self, request: ToolRequest) -> Result<Answer, Ending> {
        let ToolRequest { ask, input, shape } = request;
        let call = broker::Call {
            ask,
            task: self.task.clone(),
            input,
        };
        let (connection, _hangup) = Connection::with_hangup()?;

        let thread = spawn_blocking(move || {
            let mut collected = Collected::default();
            let ended = transfer::perform(connection, call, &mut collected);
            Answer::new(shape, ended, collected)
        });
        thread
            .await
            .map_err(|error| Ending::new(Outcome::Unknown, error))
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn tools_of_roles() -> Result<OfRoles, Ending> {
    spawn_blocking(tools::of_roles)
        .await
        .map_err(Ending::not_started)?
}
