//! The answer to a request that was not carried out.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::admin::error::Error;

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Problem {
        Problem {
            status,
            error: error.into(),
        }
    }

    pub fn bad_request(error: impl Into<String>) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, error)
    }

    pub fn not_found(error: impl Into<String>) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, error)
    }

    pub fn unavailable(error: Error) -> Problem {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        match error {
            Error::NotFound(message) => Problem::not_found(message),
            Error::KeyNeedsPassphrase => {
                Problem::bad_request("the key has a passphrase: give that too")
            }
            Error::Message(_) | Error::Silent => Problem::bad_request(error.to_string()),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::wire::operator::Failure;

    fn status_of(failure: Failure) -> StatusCode {
        Problem::from(Error::from(failure)).status
    }

    #[test]
    fn a_404_comes_from_the_kind_of_failure_and_not_from_its_words() {
        assert_eq!(status_of(Failure::NotFound("gone".into())), 404);
        assert_eq!(status_of(Failure::Message("there is no host".into())), 400);
    }
}
