//! `user@host:port`, as the operator writes it and as ssh's command line has it.

const SCHEME: &str = "ssh://";

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    /// The operator's form, `[ssh://][user@]host[:port]`. The host comes back in lower case.
    /// An IPv6 address needs brackets only before a port.
    pub fn parse(text: &str) -> Result<Address, String> {
        let text = text.strip_prefix(SCHEME).unwrap_or(text);
        let (user, place) = split_user(text);

        let mut address = Address::new(user, place);
        if let Some((host, port)) = place.rsplit_once(':')
            && !is_bare_ipv6(host)
        {
            let Ok(port) = port.parse() else {
                return Err(format!("`{port}` is not a port: write USER@ADDRESS:PORT"));
            };
            address = Address::new(user, host);
            address.port = Some(port);
        }

        address.host.make_ascii_lowercase();
        Ok(address)
    }

    /// ssh's own form, `[user@]host` or `ssh://[user@]host[:port][/]`. The host keeps its case.
    pub fn parse_ssh_argument(word: &str) -> Result<Address, String> {
        let Some(uri) = word.strip_prefix(SCHEME) else {
            let (user, host) = split_user(word);
            return Ok(Address::new(user, host));
        };

        let uri = uri.strip_suffix('/').unwrap_or(uri);
        if uri.contains('/') {
            return Err("an ssh:// address cannot have a path".into());
        }

        let (user, place) = split_user(uri);
        let mut address = Address::new(user, place);
        if let Some((host, port)) = place.rsplit_once(':')
            && !place.ends_with(']')
        {
            address = Address::new(user, host);
            address.port = Some(parse_ssh_port(port)?);
        }
        Ok(address)
    }

    fn new(user: Option<&str>, host: &str) -> Address {
        Address {
            user: user.map(String::from),
            host: host.trim_matches(['[', ']']).into(),
            port: None,
        }
    }
}

/// A port as ssh takes it, which is never 0.
pub fn parse_ssh_port(text: &str) -> Result<u16, String> {
    match text.parse() {
        Ok(0) | Err(_) => Err(format!("`{text}` is not a port")),
        Ok(port) => Ok(port),
    }
}

/// The user and the rest. A user's name may hold an `@`, and a host's may not.
pub fn split_user(text: &str) -> (Option<&str>, &str) {
    match text.rsplit_once('@') {
        Some((user, place)) => (Some(user), place),
        None => (None, text),
    }
}

/// Whether what stands before the last colon shows that colon to be part of an address.
fn is_bare_ipv6(host: &str) -> bool {
    host.contains(':') && !host.ends_with(']')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(parsed: Result<Address, String>) -> String {
        match parsed {
            Ok(Address { user, host, port }) => format!("{user:?} {host} {port:?}"),
            Err(problem) => problem,
        }
    }

    #[test]
    fn reads_the_operators_form() {
        let cases = [
            ("Web1", "None web1 None"),
            ("a@b@web1:2222", "Some(\"a@b\") web1 Some(2222)"),
            ("ssh://Me@web1:22", "Some(\"Me\") web1 Some(22)"),
            ("me@FE80::1", "Some(\"me\") fe80::1 None"),
            ("[::1]", "None ::1 None"),
            ("[::1]:2", "None ::1 Some(2)"),
            ("web1:x", "`x` is not a port: write USER@ADDRESS:PORT"),
            ("web1:", "`` is not a port: write USER@ADDRESS:PORT"),
        ];
        for (text, expected) in cases {
            assert_eq!(shown(Address::parse(text)), expected, "{text}");
        }
    }

    #[test]
    fn reads_an_argument_as_ssh_does() {
        let cases = [
            ("me@Web1", "Some(\"me\") Web1 None"),
            ("web1:22", "None web1:22 None"),
            ("::1", "None ::1 None"),
            ("ssh://me@web1:2/", "Some(\"me\") web1 Some(2)"),
            ("ssh://[::1]", "None ::1 None"),
            ("ssh://[::1]:2", "None ::1 Some(2)"),
            ("ssh://web1:0", "`0` is not a port"),
            ("ssh://web1/srv", "an ssh:// address cannot have a path"),
        ];
        for (word, expected) in cases {
            assert_eq!(shown(Address::parse_ssh_argument(word)), expected, "{word}");
        }
    }
}
