//! What a handler is given, and how that is read from an HTTP request.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{FromRequestParts, Query, RawPathParams, Request};
use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::problem::Problem;
use super::shared::Shared;
use crate::core::policy::MAX_FILE;
use crate::core::wire::CallId;
use crate::core::wire::operator::{self, Done, HostSettings};

/// Room for the largest role, as a JSON string.
const MAX_BODY: usize = 2 * MAX_FILE as usize;

/// How those of serde's errors start that quote a field's name, and never a value.
#[rustfmt::skip]
const ERRORS_WITHOUT_VALUES: [&str; 3] = [
    "missing field",
    "unknown field",
    "duplicate field",
];

pub struct Asked<I = Nothing> {
    pub shared: Arc<Shared>,
    /// The values of the path's `{names}`.
    pub names: Vec<String>,
    /// The query or the body.
    pub input: I,
}

/// For a route that takes no input.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}

impl<I: DeserializeOwned + JsonSchema + Send + 'static> Input for I {}

#[derive(Clone, Copy, PartialEq)]
pub enum InputFrom {
    Query,
    Body,
}

impl InputFrom {
    pub fn for_method(method: &Method) -> InputFrom {
        if method == Method::GET || method == Method::DELETE {
            InputFrom::Query
        } else {
            InputFrom::Body
        }
    }
}

impl<I: Input> Asked<I> {
    pub async fn read(
        shared: Arc<Shared>,
        request: Request,
        from: InputFrom,
    ) -> Result<Self, Problem> {
        let (mut head, body) = request.into_parts();
        let names = RawPathParams::from_request_parts(&mut head, &())
            .await
            .map_err(|error| Problem::bad_request(error.body_text()))?;
        let names = names.iter().map(|(_, value)| value.into()).collect();

        let input = match from {
            InputFrom::Query => match Query::try_from_uri(&head.uri) {
                Ok(Query(input)) => input,
                Err(error) => return Err(Problem::bad_request(error.body_text())),
            },
            InputFrom::Body => {
                let bytes = to_bytes(body, MAX_BODY).await.map_err(|_| too_large())?;
                parse_body(&bytes)?
            }
        };
        Ok(Asked {
            shared,
            names,
            input,
        })
    }

    /// The path's first name.
    pub fn name(&self) -> String {
        self.names[0].clone()
    }

    pub fn id(&self) -> Result<CallId, Problem> {
        self.names[0].parse().map_err(Problem::bad_request)
    }

    pub fn set_host(&self, name: &str, settings: HostSettings) -> Result<Done, Problem> {
        self.change(operator::Request::HostSet {
            name: name.into(),
            settings,
            confirmed_role: None,
        })
    }

    /// The API confirms no role that nobody has read, since an agent may have written its file.
    pub fn change(&self, request: operator::Request) -> Result<Done, Problem> {
        let done: Done = self.shared.ask(request)?;
        if done.confirm.is_some() {
            return Err(Problem::bad_request(
                "that role's file has never been applied: run `corvid-admin apply` first",
            ));
        }
        Ok(done)
    }
}

fn too_large() -> Problem {
    let message = format!("a body may have at most {MAX_BODY} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

fn parse_body<I: Input>(bytes: &[u8]) -> Result<I, Problem> {
    let bytes = if bytes.is_empty() { b"{}" } else { bytes };
    serde_json::from_slice(bytes).map_err(|error| {
        let why = without_values(&error);
        Problem::bad_request(format!("the body does not fit /v1/openapi.json: {why}"))
    })
}

/// Only the kind and place of an error are told, since a body may hold a secret.
fn without_values(error: &serde_json::Error) -> String {
    let said = error.to_string();
    for start in ERRORS_WITHOUT_VALUES {
        if said.starts_with(start) {
            return said;
        }
    }

    format!(
        "a value at line {}, column {} is malformed or of the wrong kind",
        error.line(),
        error.column()
    )
}
