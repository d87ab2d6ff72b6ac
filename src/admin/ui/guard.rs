//! Who may ask. Any local account can reach the port, and any web page can make the operator's
//! browser try it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::assets;
use super::problem::Problem;
use crate::core::wire::audit::hash;

/// The page shows agents' words, so it may run and load nothing but its own files.
const CONTENT_POLICY: &str = "default-src 'none'; \
                              script-src 'self'; \
                              style-src 'self'; \
                              img-src 'self'; \
                              connect-src 'self'; \
                              base-uri 'none'; \
                              form-action 'none'; \
                              frame-ancestors 'none'; \
                              require-trusted-types-for 'script'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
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

    let lacked_token = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    if lacked_token {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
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
        // A site can point its own name at this address, and its pages are then of our origin.
        let host = header(request, HOST).unwrap_or_default();
        if !self.is_known_as(host) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this server is not known by that name: start it with --host-name",
            ));
        }

        if let Some(origin) = header(request, ORIGIN)
            && !is_origin_of(origin, host)
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "requests from another origin are refused",
            ));
        }

        if !assets::is_public(request.uri().path()) && !self.is_token_in(request) {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "send `Authorization: Bearer` with the token that `corvid-admin ui` printed",
            ));
        }
        Ok(())
    }

    /// The port is not compared, since a tunnel may have another.
    fn is_known_as(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else {
            return false;
        };
        if host.contains('@') {
            return false;
        }

        let name = authority.host();
        if let Ok(address) = name.trim_matches(['[', ']']).parse::<IpAddr>()
            && (address.is_loopback() || address == self.address || self.address.is_unspecified())
        {
            return true;
        }

        let mut given = self.host_names.iter();
        name.eq_ignore_ascii_case("localhost") || given.any(|ours| ours.eq_ignore_ascii_case(name))
    }

    fn is_token_in(&self, request: &Request) -> bool {
        let authorization = header(request, AUTHORIZATION).unwrap_or_default();
        let Some((scheme, token)) = authorization.split_once(' ') else {
            return false;
        };
        scheme.eq_ignore_ascii_case("bearer") && hash(token.as_bytes()) == self.token_sha256
    }
}

fn is_origin_of(origin: &str, host: &str) -> bool {
    origin.strip_prefix("http://") == Some(host) || origin.strip_prefix("https://") == Some(host)
}

/// One that is not text comes back empty, which no check accepts.
fn header(request: &Request, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}
