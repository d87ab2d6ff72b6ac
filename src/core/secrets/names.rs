//! What a key's name says of its value. Names are compared as lower-case words, so `dbPassword` is
//! `DB_PASSWORD`.

/// Every name that has a weight holds one of these.
pub const STEMS: &[&str] = &[
    "_pw",
    "auth",
    "community",
    "cookie",
    "cred",
    "dbpw",
    "hmac",
    "jwt",
    "key",
    "pass",
    "pepper",
    "psk",
    "pwd",
    "ndpw",
    "otpw",
    "salt",
    "secret",
    "sess",
    "sig",
    "token",
    "webhook",
];

/// How the name of a secret ends, with its words run together.
const SECRET_ENDINGS: &[&str] = &[
    "accesskey",
    "accountkey",
    "apikey",
    "appkey",
    "authkey",
    "authorization",
    "authtok",
    "bindpw",
    "dbpw",
    "cliauth",
    "community",
    "cookie",
    "encryptionkey",
    "licencekey",
    "licensekey",
    "masterauth",
    "masterkey",
    "pass",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "pepper",
    "privatekey",
    "privkey",
    "psk",
    "pwd",
    "rootpw",
    "salt",
    "secret",
    "secretkey",
    "setcredential",
    "sharedkey",
    "signingkey",
    "token",
];

/// Names that end so may hold a secret, or a file's name, a mode or an id.
const DOUBTFUL_ENDINGS: &[&str] = &[
    "auth",
    "credential",
    "credentials",
    "creds",
    "hmac",
    "jwt",
    "key",
    "keys",
    "passwords",
    "secretid",
    "secrets",
    "session",
    "sessid",
    "sessionid",
    "sig",
    "signature",
    "tokens",
    "webhook",
    "webhookurl",
];

/// Endings that only look like those above.
const HARMLESS_ENDINGS: &[&str] = &[
    "askpass",
    "bypass",
    "cachekey",
    "cgipass",
    "compass",
    "continuationtoken",
    "firstpass",
    "foreignkey",
    "gpgkey",
    "grpcpass",
    "hostkey",
    "idempotencykey",
    "importcredential",
    "loadcredential",
    "memcachedpass",
    "nexttoken",
    "nopasswd",
    "oldpwd",
    "pagetoken",
    "partitionkey",
    "primarykey",
    "proxypass",
    "pubkey",
    "publickey",
    "publishablekey",
    "sitekey",
    "sortkey",
    "surpass",
    "uwsgipass",
];

/// Last words that say which one it is, or how it is written: `SECRET_KEY_BASE`, `password_old`.
const QUALIFIERS: &[&str] = &[
    "b64",
    "base",
    "base64",
    "confirm",
    "confirmation",
    "data",
    "dev",
    "enc",
    "encrypted",
    "hash",
    "hex",
    "live",
    "new",
    "old",
    "plain",
    "plaintext",
    "prod",
    "production",
    "raw",
    "sha",
    "sha2",
    "sha256",
    "staging",
    "test",
    "v1",
    "v2",
    "value",
];

/// Last words that make it a fact about a secret: `password_file`, `token_ttl`.
const DESCRIPTORS: &[&str] = &[
    "algorithm",
    "arn",
    "class",
    "command",
    "dir",
    "endpoint",
    "field",
    "file",
    "format",
    "header",
    "id",
    "method",
    "name",
    "path",
    "prefix",
    "ref",
    "type",
    "uri",
    "url",
];

/// How the names of ids, digests and public keys end.
const PUBLIC_ENDINGS: &[&str] = &[
    "cert",
    "certificate",
    "checksum",
    "digest",
    "etag",
    "fingerprint",
    "h1",
    "hash",
    "id",
    "integrity",
    "md5",
    "pin",
    "pubkey",
    "publickey",
    "publishablekey",
    "sha1",
    "sha256",
    "sha512",
    "sitekey",
];

/// Variables whose value says how a program runs, and never who it is.
const HARMLESS_VARIABLES: &[&str] = &[
    "concurrency",
    "connection",
    "database",
    "debug",
    "dir",
    "driver",
    "env",
    "environment",
    "home",
    "host",
    "hostname",
    "lang",
    "language",
    "lc_all",
    "level",
    "locale",
    "mode",
    "name",
    "path",
    "pool",
    "port",
    "region",
    "shell",
    "size",
    "term",
    "threads",
    "timeout",
    "timezone",
    "tz",
    "version",
    "workers",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Weight {
    Secret,
    /// The value is a secret if it looks random.
    Doubtful,
}

pub fn weigh(name: &[u8]) -> Option<Weight> {
    let spelt = in_words(name);
    let mut words: Vec<_> = spelt.split('_').filter(|word| !word.is_empty()).collect();
    while let [_, .., last] = words[..]
        && (QUALIFIERS.contains(&last) || last.bytes().all(|byte| byte.is_ascii_digit()))
    {
        words.pop();
    }

    let last = *words.last()?;
    let together = words.concat();
    let together = together.trim_end_matches(|c: char| c.is_ascii_digit());
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| together.ends_with(ending));

    if ends_in(HARMLESS_ENDINGS) {
        return None;
    }
    if ends_in(SECRET_ENDINGS) || last == "pw" {
        return Some(Weight::Secret);
    }

    let starts_as_secret = words
        .iter()
        .any(|word| ["password", "secret", "token", "apikey"].contains(word))
        || together.contains("apikey");
    (ends_in(DOUBTFUL_ENDINGS) || (starts_as_secret && !DESCRIPTORS.contains(&last)))
        .then_some(Weight::Doubtful)
}

pub fn is_of_something_public(name: &[u8]) -> bool {
    let together = in_words(name).replace('_', "");
    PUBLIC_ENDINGS
        .iter()
        .any(|ending| together.ends_with(ending))
}

pub fn is_harmless_variable(name: &[u8]) -> bool {
    let spelt = in_words(name);
    let ends_it = |word: &&str| {
        spelt
            .strip_suffix(word)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
    };
    HARMLESS_VARIABLES.iter().any(ends_it) && weigh(name).is_none()
}

/// In lower case, with `_` between its words.
fn in_words(name: &[u8]) -> String {
    let mut spelt = String::with_capacity(name.len() + 4);
    let mut before = b'_';

    for &byte in name {
        if byte.is_ascii_uppercase() && before.is_ascii_lowercase() {
            spelt.push('_');
        }
        spelt.push(if byte.is_ascii_alphanumeric() {
            char::from(byte.to_ascii_lowercase())
        } else {
            '_'
        });
        before = byte;
    }
    spelt
}
