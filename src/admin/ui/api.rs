//! Routes and their OpenAPI description, made together from each handler's types so that the two
//! cannot differ.

use std::mem;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::asked::{Asked, Input, InputFrom};
use super::problem::Problem;
use super::shared::Shared;

pub struct Api {
    router: Router<Arc<Shared>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Api {
    pub fn new() -> Api {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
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
        let content = json_content(self.schemas.subschema_for::<O>());
        self.add_raw(route, about, content, move |asked| {
            Ok(Json(handler(asked)?).into_response())
        });
    }

    /// `content` describes the response. A handler runs on a thread of its own, and may block.
    pub fn add_raw<I: Input>(
        &mut self,
        route: &str,
        about: &str,
        content: Value,
        handler: impl Fn(Asked<I>) -> Result<Response, Problem> + Clone + Send + Sync + 'static,
    ) {
        let (method, path) = route.split_once(' ').expect("a route has two words");
        let method: Method = method.parse().expect("a route starts with a method");
        let path = format!("/v1{path}");
        let from = InputFrom::for_method(&method);

        let operation = self.describe::<I>(&path, about, from, content);
        self.paths[&path][method.as_str().to_lowercase()] = operation;

        let serve = move |State(shared), request: Request| async move {
            let asked = Asked::read(shared, request, from).await?;
            match spawn_blocking(move || handler(asked)).await {
                Ok(answer) => answer,
                Err(panic) => Err(Problem::new(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    panic.to_string(),
                )),
            }
        };
        let method = MethodFilter::try_from(method).expect("a route has an ordinary method");
        self.router = mem::take(&mut self.router).route(&path, on(method, serve));
    }

    fn describe<I: Input>(
        &mut self,
        path: &str,
        about: &str,
        from: InputFrom,
        content: Value,
    ) -> Value {
        let input = I::json_schema(&mut self.schemas).to_value();
        let problem = json!({
            "description": "Why it was not done",
            "content": json_content(self.schemas.subschema_for::<Problem>()),
        });
        let mut operation = json!({
            "summary": about,
            "responses": {
                "200": {"description": "Done", "content": content},
                "4XX": problem,
                "503": problem,
            },
        });

        let mut parameters = path_parameters(path);
        if let Some(fields) = input["properties"].as_object() {
            if from == InputFrom::Body {
                operation["requestBody"] = json!({
                    "required": input["required"].is_array(),
                    "content": json_content(&input),
                });
            } else {
                for (name, schema) in fields {
                    parameters.push(json!({"name": name, "in": "query", "schema": schema}));
                }
            }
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
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }));

        self.router
            .route("/v1/openapi.json", get(|| async { description }))
            .fallback(no_such_route)
            .with_state(shared)
    }
}

fn path_parameters(path: &str) -> Vec<Value> {
    let names = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));

    let schema = json!({"type": "string"});
    names
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": schema}))
        .collect()
}

fn json_content(schema: impl Serialize) -> Value {
    json!({"application/json": {"schema": schema}})
}

async fn no_such_route() -> Problem {
    Problem::not_found("there is no such route: see /v1/openapi.json")
}
