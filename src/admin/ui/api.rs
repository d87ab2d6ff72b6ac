//! Routes and their OpenAPI description, made together from each handler's types so that the two cannot differ.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{Query, RawPathParams, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Shared;
use crate::core::policy::MAX_FILE;
use crate::core::wire::operator::Failure;

/// Room for the largest role, as a JSON string.
const MAX_BODY: usize = 2 * MAX_FILE as usize;

pub struct Api {
    router: Router<Arc<Shared>>,
    paths: Value,
    schemas: SchemaGenerator,
}

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

/// For a route that takes no input.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// What a handler is given: the values of the path's `{names}`, and the query or the body.
pub struct Asked<I> {
    pub shared: Arc<Shared>,
    pub names: Vec<String>,
    pub input: I,
}

pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}

impl<I: DeserializeOwned + JsonSchema + Send + 'static> Input for I {}

impl Api {
    pub fn new() -> Api {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Api {
            router: Router::new(),
            paths: json!({}),
            schemas: settings.into_generator(),
        }
    }

    /// `route` is a method and a path under `/v1`.
    pub fn add<I: Input, O: Serialize + JsonSchema + 'static>(
        &mut self,
        route: &str,
        about: &str,
        handler: fn(Asked<I>) -> Result<O, Problem>,
    ) {
        let content = json!({"application/json": {"schema": self.schemas.subschema_for::<O>()}});
        self.add_raw(route, about, content, move |asked| {
            Ok(Json(handler(asked)?).into_response())
        });
    }

    /// A handler runs on a thread of its own, and may block.
    pub fn add_raw<I: Input>(
        &mut self,
        route: &str,
        about: &str,
        content: Value,
        handler: impl Fn(Asked<I>) -> Result<Response, Problem> + Clone + Send + Sync + 'static,
    ) {
        let (method, path) = route
            .split_once(' ')
            .expect("a route is a method and a path");
        let (method, path) = (
            method
                .parse::<Method>()
                .expect("a route starts with a method"),
            format!("/v1{path}"),
        );
        let has_body = ![Method::GET, Method::DELETE].contains(&method);
        self.paths[&path][method.as_str().to_lowercase()] =
            self.describe::<I>(&path, about, has_body, content);
        let serve = move |State(shared),
                          names: Result<RawPathParams, RawPathParamsRejection>,
                          request: Request| async move {
            let names = names
                .map_err(|error| error.body_text())?
                .iter()
                .map(|(_, value)| value.to_string())
                .collect();
            let input = if has_body {
                body(request).await?
            } else {
                Query::try_from_uri(request.uri())
                    .map_err(|error| error.body_text())?
                    .0
            };
            let answered = tokio::task::spawn_blocking(move || {
                handler(Asked {
                    shared,
                    names,
                    input,
                })
            })
            .await;
            answered.map_err(|error| {
                Problem::new(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string())
            })?
        };
        let filter = MethodFilter::try_from(method).expect("a route has an ordinary method");
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, serve));
    }

    fn describe<I: Input>(
        &mut self,
        path: &str,
        about: &str,
        has_body: bool,
        content: Value,
    ) -> Value {
        let names = path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = names
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let input = I::json_schema(&mut self.schemas).to_value();
        let problem = json!({"description": "Why it was not done", "content": {"application/json": {"schema": self.schemas.subschema_for::<Problem>()}}});
        let mut operation = json!({"summary": about, "responses": {"200": {"description": "Done", "content": content}, "4XX": problem, "503": problem}});
        match input["properties"].as_object() {
            Some(_) if has_body => {
                operation["requestBody"] = json!({"required": input["required"].is_array(), "content": {"application/json": {"schema": input}}})
            }
            fields => parameters.extend(
                fields
                    .into_iter()
                    .flatten()
                    .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})),
            ),
        }
        operation["parameters"] = parameters.into();
        operation
    }

    pub fn finish(mut self, shared: Arc<Shared>) -> Router {
        let description = Json(json!({
            "openapi": "3.1.0",
            "info": {"title": "corvid-ssh", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {"schemas": self.schemas.take_definitions(true), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        }));
        let router = self
            .router
            .route("/v1/openapi.json", get(|| async { description }));
        router
            .fallback(|| async {
                Problem::new(
                    StatusCode::NOT_FOUND,
                    "there is no such route: see /v1/openapi.json",
                )
            })
            .with_state(shared)
    }
}

/// Only the kind and place of an error are told, since a body may hold a secret.
async fn body<I: Input>(request: Request) -> Result<I, Problem> {
    let too_large = |_| {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            &format!("a body may have at most {MAX_BODY} bytes"),
        )
    };
    let bytes = to_bytes(request.into_body(), MAX_BODY)
        .await
        .map_err(too_large)?;
    serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(|error| {
        let said = error.to_string();
        let is_about_names = ["missing field", "unknown field", "duplicate field"]
            .iter()
            .any(|start| said.starts_with(start));
        let place = format!(
            "a value at line {}, column {} is malformed or of the wrong kind",
            error.line(),
            error.column()
        );
        format!(
            "the body does not fit /v1/openapi.json: {}",
            if is_about_names { said } else { place }
        )
        .into()
    })
}

impl Problem {
    pub fn new(status: StatusCode, error: &str) -> Problem {
        Problem {
            status,
            error: error.into(),
        }
    }

    pub fn unavailable(failure: Failure) -> Problem {
        Problem {
            status: StatusCode::SERVICE_UNAVAILABLE,
            ..failure.into()
        }
    }
}

impl From<String> for Problem {
    fn from(error: String) -> Problem {
        let is_absent = error.starts_with("there is no ") || error.starts_with("no call ");
        Problem {
            status: if is_absent {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::BAD_REQUEST
            },
            error,
        }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        match failure {
            Failure::Message(message) => message.into(),
            Failure::KeyNeedsPassphrase => {
                String::from("the key has a passphrase: give that too").into()
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
