//! The dashboard's own files. They are all that is served without the token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SVG: &str = "image/svg+xml; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Path, media type and text.
const ASSETS: [(&str, &str, &str); 11] = [
    ("/", HTML, include_str!("page/index.html")),
    ("/style.css", CSS, include_str!("page/style.css")),
    ("/icon.svg", SVG, include_str!("page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/approvals.js", SCRIPT, include_str!("page/approvals.js")),
    ("/picker.js", SCRIPT, include_str!("page/picker.js")),
    ("/hosts.js", SCRIPT, include_str!("page/hosts.js")),
    ("/activity.js", SCRIPT, include_str!("page/activity.js")),
    ("/proposals.js", SCRIPT, include_str!("page/proposals.js")),
];

pub fn router() -> Router {
    let mut router = Router::new();
    for (path, media_type, text) in ASSETS {
        let response = ([(CONTENT_TYPE, media_type)], text);
        router = router.route(path, get(move || async move { response }));
    }
    router
}

pub fn is_public(path: &str) -> bool {
    ASSETS.iter().any(|(public, ..)| *public == path)
}
