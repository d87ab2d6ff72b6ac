//! Secrets that their format gives away: the tokens of well-known services, and password hashes.

use std::ops::Range;
use std::sync::LazyLock;

use super::marks::Marks;
use super::text::{run_end, run_start};
use super::values::is_random;
use super::{Certainty, Place, Syntax, private_keys, urls};

#[derive(Clone, Copy)]
enum Form {
    /// At least so many letters, digits, `-` and `_` follow.
    Token(usize),
    /// The same, and dots.
    Dotted(usize),
    /// So many of those, or of base64's, or slashes, follow. What comes before them is no secret.
    After(usize),
    AwsKeyId,
    WebToken,
    TelegramBot,
    /// It can be guessed at, given time.
    Hash,
    Url,
    GoDataSource,
    KeyBlock,
    /// A private key in PEM, in base64 once more.
    EncodedKey,
}

const MARKS: &[(&str, Form)] = &[
    ("://", Form::Url),
    (r":\/\/", Form::Url),
    ("@tcp(", Form::GoDataSource),
    ("PRIVATE KEY", Form::KeyBlock),
    ("LS0tLS1CRUdJTi", Form::EncodedKey),
    ("AGE-SECRET-KEY-1", Form::Token(58)),
    ("eyJ", Form::WebToken),
    ("AKIA", Form::AwsKeyId),
    ("ASIA", Form::AwsKeyId),
    (":AA", Form::TelegramBot),
    // GitHub and GitLab
    ("ghp_", Form::Token(36)),
    ("gho_", Form::Token(36)),
    ("ghu_", Form::Token(36)),
    ("ghs_", Form::Token(36)),
    ("ghr_", Form::Token(36)),
    ("github_pat_", Form::Token(50)),
    ("glpat-", Form::Dotted(20)),
    ("glrt-", Form::Dotted(20)),
    ("gldt-", Form::Token(20)),
    ("glptt-", Form::Token(20)),
    // Slack and Discord
    ("xox", Form::Token(24)),
    ("xapp-", Form::Token(24)),
    ("slack.com/services/", Form::After(30)),
    ("/api/webhooks/", Form::After(60)),
    // Google
    ("AIza", Form::Token(35)),
    ("GOCSPX-", Form::Token(24)),
    ("ya29.", Form::Dotted(30)),
    // Model services
    ("sk-", Form::Token(32)),
    ("hf_", Form::Token(34)),
    ("gsk_", Form::Token(48)),
    // Stripe, Shopify and Square
    ("sk_live_", Form::Token(16)),
    ("rk_live_", Form::Token(16)),
    ("sk_test_", Form::Token(16)),
    ("whsec_", Form::Token(24)),
    ("shpat_", Form::Token(32)),
    ("shpss_", Form::Token(32)),
    ("sq0csp-", Form::Token(40)),
    // Registries of packages and images
    ("npm_", Form::Token(36)),
    ("pypi-AgE", Form::Token(50)),
    ("dckr_pat_", Form::Token(24)),
    // Vault, DigitalOcean, Tailscale, Doppler, Grafana, Sentry and Atlassian
    ("hvs.", Form::Token(24)),
    ("dop_v1_", Form::Token(64)),
    ("tskey-", Form::Token(24)),
    ("dp.st.", Form::Dotted(40)),
    ("glsa_", Form::Token(32)),
    ("sntrys_", Form::After(40)),
    ("ATATT3", Form::After(100)),
    // SendGrid and Brevo
    ("SG.", Form::Dotted(60)),
    ("xkeysib-", Form::Token(64)),
    // crypt, Apache, LDAP and PostgreSQL
    ("$2a$", Form::Hash),
    ("$2b$", Form::Hash),
    ("$2y$", Form::Hash),
    ("$5$", Form::Hash),
    ("$6$", Form::Hash),
    ("$y$", Form::Hash),
    ("$apr1$", Form::Hash),
    ("$argon2", Form::Hash),
    ("{SSHA}", Form::Hash),
    ("{PLAIN}", Form::After(4)),
    ("SCRAM-SHA-256$", Form::Hash),
];

static SEARCH: LazyLock<Marks<Form>> = LazyLock::new(|| Marks::new(MARKS));

pub(super) fn find(text: &[u8], syntax: Syntax, found: &mut Vec<Place>) {
    SEARCH.visit(text, |form, mark| {
        let Range { start, end } = mark;
        let mut next = end;

        let range = match form {
            Form::Url => urls::password(text, end, syntax),
            Form::GoDataSource => urls::password_before(text, start, syntax),
            Form::KeyBlock => {
                for material in private_keys::material_at(text, start..end) {
                    found.push(Place::new(material, Certainty::ByFormat));
                }
                None
            }
            _ => {
                let run = end..run_end(text, end, |byte| form.takes(byte));
                // A run is examined once, however many marks it holds by chance.
                if run.len() > 256 {
                    next = run.end;
                }
                form.start_of_secret(text, start, run.clone())
                    .map(|start| start..run.end)
            }
        };

        let certainty = if matches!(form, Form::Hash) {
            Certainty::ByContext
        } else {
            Certainty::ByFormat
        };
        if let Some(range) = range {
            found.push(Place::new(range, certainty));
        }
        next
    });
}

impl Form {
    fn takes(self, byte: u8) -> bool {
        let signs: &[u8] = match self {
            Form::AwsKeyId => b"",
            Form::Dotted(_) | Form::WebToken => b"-_.",
            Form::After(_) | Form::EncodedKey => b"-_/+=",
            Form::Hash => b"./+=$,:",
            _ => b"-_",
        };
        byte.is_ascii_alphanumeric() || signs.contains(&byte)
    }

    /// `run` is what follows the mark.
    fn start_of_secret(self, text: &[u8], mark: usize, run: Range<usize>) -> Option<usize> {
        let rest = &text[run.clone()];
        // A long name in lower case, such as `sk-learn-compatible-...`, is no token.
        let has_random_part = || is_random(rest) || rest.split(|&byte| byte == b'-').any(is_random);

        let is_secret = match self {
            Form::After(least) => return (rest.len() >= least).then_some(run.start),
            Form::TelegramBot => {
                let number = run_start(text, mark, |byte| byte.is_ascii_digit());
                return ((8..=10).contains(&(mark - number)) && (32..=34).contains(&rest.len()))
                    .then_some(number);
            }
            Form::Hash => return (rest.len() >= 28).then_some(mark),
            Form::Token(least) | Form::Dotted(least) => {
                rest.len() >= least && (!rest.contains(&b'-') || has_random_part())
            }
            Form::AwsKeyId => rest.len() == 16 && !rest.iter().any(u8::is_ascii_lowercase),
            Form::WebToken => {
                rest.len() >= 40 && rest.iter().filter(|&&byte| byte == b'.').count() >= 2
            }
            Form::EncodedKey => private_keys::is_encoded(&text[mark..run.end]),
            Form::Url | Form::GoDataSource | Form::KeyBlock => false,
        };
        (is_secret && starts_word(text, mark)).then_some(mark)
    }
}

/// In the middle of a word or of encoded data, a mark is chance. `%20` and `\n` end a word too.
fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b'%', _, _] | [.., b'\\', _] | [] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    }
}
