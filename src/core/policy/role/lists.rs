//! A role's `urls` and `services`: all that a placeholder's type needs to know of a role.

/// Spellings with which a path could climb out of its prefix, once a server has decoded it.
#[rustfmt::skip]
const WAYS_OUT: &[&str] = &[
    "..",
    "\\",
    "%2e", // .
    "%2f", // /
    "%5c", // \
    "%25", // %, for a server that decodes twice
];

#[derive(Debug, Clone)]
pub struct Lists {
    pub urls: Vec<String>,
    pub services: Vec<String>,
}

impl Lists {
    pub fn has_url(&self, url: &str) -> bool {
        self.urls.iter().any(|prefix| is_under(url, prefix))
    }

    pub fn has_service(&self, name: &str) -> bool {
        let wanted = without_suffix(name);
        self.services
            .iter()
            .any(|service| without_suffix(service) == wanted)
    }
}

fn is_under(url: &str, prefix: &str) -> bool {
    let Some(rest) = url.strip_prefix(prefix) else {
        return false;
    };

    // `http://host` must not allow `http://host.example`, nor `/api` allow `/apix`.
    let ends_at_boundary = prefix.ends_with('/') || rest.is_empty() || rest.starts_with(['/', '?']);
    if !ends_at_boundary || rest.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return false;
    }

    let path = rest.split(['?', '#']).next().unwrap_or_default();
    let path = path.to_ascii_lowercase();
    !WAYS_OUT.iter().any(|way_out| path.contains(way_out))
}

fn without_suffix(service: &str) -> &str {
    service.strip_suffix(".service").unwrap_or(service)
}

/// Checks an entry of `urls`. What stands before an `@` is a user's name, and not the host.
pub fn check_url(prefix: &str) -> Result<String, String> {
    if let Some(("http" | "https", rest)) = prefix.split_once("://")
        && let Some(host) = rest.split('/').next()
        && !host.is_empty()
        && !host.contains(['@', '*'])
    {
        return Ok(prefix.into());
    }
    Err(format!(
        "`{prefix}` is not the start of a URL: write it like \"http://127.0.0.1:8080/health\""
    ))
}
