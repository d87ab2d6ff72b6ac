//! Who may ask. Any local account can reach the port, and any web page can make the operator's browser try it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::ASSETS;
use super::api::Problem;
use crate::core::wire::audit::hash;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Guard {
    /// Hashes are compared, so that the time taken says nothing of the token.
    token_sha256: String,
    address: IpAddr,
    host_names: Vec<String>,
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some((WWW_AUTHENTICATE.as_str(), "Bearer"));
    for (name, value) in HEADERS.into_iter().chain(challenge) {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    pub fn new(token: &str, address: SocketAddr, host_names: Vec<String>) -> Guard {
        Guard {
            token_sha256: hash(token.as_bytes()),
            address: address.ip(),
            host_names,
        }
    }

    fn admit(&self, request: &Request) -> Result<(), Problem> {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let host = header(HOST).unwrap_or_default();
        if !host
            .parse::<Authority>()
            .is_ok_and(|authority| !host.contains('@') && self.is_ours(authority.host()))
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this server is not known by that name: start it with --host-name",
            ));
        }
        if header(ORIGIN).is_some_and(|origin| {
            ["http://", "https://"]
                .iter()
                .all(|scheme| origin.strip_prefix(scheme) != Some(host))
        }) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "requests from another origin are refused",
            ));
        }
        let is_asset = ASSETS
            .iter()
            .any(|(path, ..)| path.trim_end_matches("index.html") == request.uri().path());
        let given = header(AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        if is_asset || given.is_some_and(|(_, token)| hash(token.as_bytes()) == self.token_sha256) {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "send `Authorization: Bearer` with the token that `corvid-admin ui` printed",
        ))
    }

    /// The port is not compared, since a tunnel may have another. No other name can be pointed at us by its owner.
    fn is_ours(&self, name: &str) -> bool {
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address)
                if address.is_loopback()
                    || address == self.address
                    || self.address.is_unspecified() =>
            {
                true
            }
            _ => self
                .host_names
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|ours| ours.eq_ignore_ascii_case(name)),
        }
    }
}
