//! Naming several hosts at once: `web1,web2`, `tag:NAME` or `all`.

use std::fmt;

/// One part of such a list. Its text is in lower case.
#[derive(Debug, PartialEq)]
pub enum Target {
    All,
    Tag(String),
    Name(String),
}

pub fn parse(list: &str) -> Vec<Target> {
    let mut targets = Vec::new();
    for part in list.to_lowercase().split(',').map(str::trim) {
        match part.strip_prefix("tag:") {
            Some(tag) => targets.push(Target::Tag(tag.into())),
            None if part == "all" => targets.push(Target::All),
            None if part.is_empty() => {}
            None => targets.push(Target::Name(part.into())),
        }
    }
    targets
}

impl Target {
    pub fn covers(&self, name: &str, tags: &[String]) -> bool {
        match self {
            Target::All => true,
            Target::Tag(wanted) => tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted)),
            Target::Name(wanted) => name.eq_ignore_ascii_case(wanted),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::All => f.write_str("all"),
            Target::Tag(tag) => write!(f, "tag:{tag}"),
            Target::Name(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_have_spaces_empty_parts_and_any_letter_case() {
        let expected = [
            Target::Name("web1".into()),
            Target::Tag("db".into()),
            Target::All,
        ];
        assert_eq!(parse("Web1, TAG:db,,ALL"), expected);
    }
}
