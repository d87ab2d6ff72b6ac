//! The deny patterns that every role has. They are matched in any letter case.

#[rustfmt::skip]
pub const DEFAULTS: &[&str] = &[
    // Keys and key stores
    ".ssh",
    ".gnupg",
    "*.key",
    "*.pem",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "*.keytab",
    "*.kdbx",
    "*.ppk",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "ssh_host_*_key",
    "/etc/ssl/private",

    // Credentials of tools and services
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".config/gcloud",
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".htpasswd",
    ".vault-token",
    "credentials",
    "credentials.*",
    "secrets",
    ".secrets",
    "secrets.*",
    "wp-config.php",
    "/etc/shadow*",
    "/etc/gshadow*",
    "/etc/mysql/debian.cnf",
    "/run/credentials",

    // What holds other files' content, or what was typed, in a form that has no view
    ".git",
    "*.tfstate",
    ".*.sw[op]",
    ".*_history",
    "*.journal",
    "/var/lib/systemd/coredump",
    ".local/state/corvid-gate",
    "/var/lib/corvid-gate",

    // The memory of processes
    "/proc/*/environ",
    "/proc/*/mem",
    "/proc/*/task/*/environ",
    "/proc/*/task/*/mem",
    "/proc/kcore",
];

/// Closed like the others, but to what is given a view of them.
#[rustfmt::skip]
pub const ENV_FILES: &[&str] = &[
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
];

/// What, by every convention, holds no secret. A file with a private key in it is closed all the
/// same.
pub const DEFAULT_EXCEPTIONS: &[&str] = &[
    "fullchain*.pem",
    "chain*.pem",
    "/etc/ssl/certs/*.pem",
    "id_*.pub",
    "python3*/secrets.py",
    "__pycache__/secrets.*",
];
