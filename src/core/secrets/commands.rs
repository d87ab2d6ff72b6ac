//! Secrets that only the program or the statement gives away: `mysql -pX`, `redis-cli -a X`,
//! `IDENTIFIED BY 'x'`.

use std::ops::Range;
use std::sync::LazyLock;

use super::marks::Marks;
use super::text::{self, Quote, is_blank, is_quote, is_space, is_word, run_end};
use super::{Place, Syntax, values};

/// How far from its program an option is looked for.
const MAX_COMMAND: usize = 1000;
const MAX_WORDS: usize = 20;

#[derive(Clone, Copy)]
enum Rule {
    /// The rest of the word that starts with this option.
    Attached(&'static str),
    /// That, or else the next word.
    Option(&'static str),
    /// What follows the separator in the value of one of these options.
    AfterUser(&'static [&'static str], u8),
    /// The last word of the command, if it has at least so many.
    LastWord(usize),
    /// What `echo` pipes into it, past any `user:`.
    Echoed,
    /// Oracle's `user/password@database`, in this word or the next.
    Oracle,
    /// This argument of a call, counted from 0, if it is a string.
    Argument(usize),
    /// The word after `BY`, if it is quoted.
    Statement,
    /// The next word, if it looks like a token.
    Scheme,
    /// Each word that starts with `>`, in a line of Redis's access list.
    AccessList,
}

const MARKS: &[(&str, Rule)] = &[
    ("mysql", Rule::Attached("-p")),
    ("mariadb", Rule::Attached("-p")),
    ("7z a", Rule::Attached("-p")),
    ("mongo", Rule::Option("-p")),
    ("sshpass", Rule::Option("-p")),
    ("login -", Rule::Option("-p")),
    ("cqlsh", Rule::Option("-p")),
    ("cypher-shell", Rule::Option("-p")),
    ("zip -", Rule::Option("-P")),
    ("snmpwalk", Rule::Option("-c")),
    ("snmpget", Rule::Option("-c")),
    ("redis-", Rule::Option("-a")),
    ("valkey-", Rule::Option("-a")),
    ("ldap", Rule::Option("-w")),
    ("sqlcmd", Rule::Option("-P")),
    ("mosquitto_", Rule::Option("-P")),
    ("ipmitool", Rule::Option("-P")),
    ("openssl enc", Rule::Option("-k")),
    (
        "curl",
        Rule::AfterUser(&["-u", "--user", "--proxy-user"], b':'),
    ),
    ("lftp", Rule::AfterUser(&["-u"], b',')),
    ("smbclient", Rule::AfterUser(&["-U", "--user"], b'%')),
    ("stats auth", Rule::AfterUser(&["auth"], b':')),
    ("htpasswd -b", Rule::LastWord(4)),
    ("htpasswd -cb", Rule::LastWord(5)),
    ("add_user ", Rule::LastWord(3)),
    ("change_password ", Rule::LastWord(3)),
    ("mc alias set", Rule::LastWord(7)),
    ("chpasswd", Rule::Echoed),
    ("sudo -S", Rule::Echoed),
    ("passwd --stdin", Rule::Echoed),
    ("--password-stdin", Rule::Echoed),
    ("oracle:thin:", Rule::Oracle),
    ("sqlplus", Rule::Oracle),
    ("expdp", Rule::Oracle),
    ("impdp", Rule::Oracle),
    ("mysql_connect(", Rule::Argument(2)),
    ("mysqli_connect(", Rule::Argument(2)),
    ("mysqli(", Rule::Argument(2)),
    ("PDO(", Rule::Argument(2)),
    ("Sequelize(", Rule::Argument(2)),
    ("getConnection(", Rule::Argument(2)),
    ("ftp_login(", Rule::Argument(2)),
    ("login(", Rule::Argument(1)),
    ("HTTPBasicAuth(", Rule::Argument(1)),
    ("auth=(", Rule::Argument(1)),
    ("simple_bind_s(", Rule::Argument(1)),
    ("IDENTIFIED ", Rule::Statement),
    ("identified ", Rule::Statement),
    ("Bearer ", Rule::Scheme),
    ("bearer ", Rule::Scheme),
    (" on >", Rule::AccessList),
    ("@all >", Rule::AccessList),
];

static SEARCH: LazyLock<Marks<Rule>> = LazyLock::new(|| Marks::new(MARKS));

pub(super) fn find(text: &[u8], syntax: Syntax, found: &mut Vec<Place>) {
    SEARCH.visit(text, |rule, mark| {
        let is_in_word = text[..mark.start].last().is_some_and(|&byte| is_word(byte));
        if is_in_word && !matches!(rule, Rule::AccessList) {
            return mark.end;
        }

        let mut words = Words::from(text, mark.start);
        if let Some(secret) = rule.apply(&mut words) {
            let value = &text[secret.clone()];
            let is_variable = value.starts_with(b"$") && syntax == Syntax::Shell;
            if !is_variable && !values::is_harmless(value) {
                found.push(Place::by_context(secret));
            }
        }
        mark.end
    });
}

impl Rule {
    fn apply(self, words: &mut Words) -> Option<Range<usize>> {
        let text = words.text;
        let starts =
            |word: &Range<usize>, start: &str| text[word.clone()].starts_with(start.as_bytes());

        match self {
            Rule::Attached(option) | Rule::Option(option) => {
                let word = words.find(|word| starts(word, option))?;
                if word.len() > option.len() {
                    return Some(unquoted(text, word.start + option.len()..word.end));
                }
                let next = words.next().filter(|next| !starts(next, "-"))?;
                matches!(self, Rule::Option(_)).then(|| unquoted(text, next))
            }
            Rule::AfterUser(options, separator) => {
                let word = words.find(|word| options.iter().any(|option| starts(word, option)))?;
                let is_alone = options
                    .iter()
                    .any(|option| &text[word.clone()] == option.as_bytes());
                let value = unquoted(text, if is_alone { words.next()? } else { word });
                let at = text[value.clone()]
                    .iter()
                    .position(|&byte| byte == separator)?;
                Some(value.start + at + 1..value.end)
            }
            Rule::LastWord(least) => {
                let (index, word) = words.enumerate().last()?;
                (index + 1 >= least).then(|| unquoted(text, word))
            }
            Rule::Echoed => {
                let line = text::line_start(text, words.at)?;
                let echo = line + memchr::memmem::find(&text[line..words.at], b"echo ")?;
                let said = unquoted(
                    text,
                    Words::from(text, echo)
                        .skip(1)
                        .find(|word| !starts(word, "-"))?,
                );
                if !text[words.at..].starts_with(b"chpasswd") {
                    return Some(said);
                }
                Some(
                    said.start + text[said.clone()].iter().position(|&byte| byte == b':')? + 1
                        ..said.end,
                )
            }
            Rule::Oracle => {
                let word = words
                    .take(3)
                    .find(|word| text[word.clone()].contains(&b'/'))?;
                let start = run_end(text, word.start, |byte| byte != b'/') + 1;
                let at = text[start..word.end].iter().rposition(|&byte| byte == b'@');
                let has_user = start > word.start + 1 && !text[word.start..start].contains(&b'@');
                has_user.then_some(start..at.map_or(word.end, |at| start + at))
            }
            Rule::Argument(position) => argument(
                text,
                run_end(text, words.at, |byte| byte != b'(') + 1,
                position,
            ),
            Rule::Statement => {
                words.find(|word| text[word.clone()].eq_ignore_ascii_case(b"by"))?;
                let word = words.next()?;
                is_quote(text[word.start]).then(|| unquoted(text, word))
            }
            Rule::Scheme => {
                let start = words.nth(1)?.start;
                let end = run_end(text, start, |byte| {
                    is_word(byte) || b"-.~+/=".contains(&byte)
                });
                values::is_random(&text[start..end]).then_some(start..end)
            }
            Rule::AccessList => {
                let start = words.at + text[words.at..].iter().position(|&byte| byte == b'>')? + 1;
                Some(start..run_end(text, start, |byte| !is_space(byte)))
            }
        }
    }
}

/// `at` is just inside the call's bracket.
fn argument(text: &[u8], mut at: usize, position: usize) -> Option<Range<usize>> {
    for index in 0.. {
        at = run_end(text, at, is_space);
        if let Some(quote) = Quote::at(text, at) {
            let end = quote.closed_at(text, at + quote.length(), text.len())?;
            if index == position {
                return Some(at + quote.length()..end);
            }
            at = end + quote.length();
        }

        at = run_end(text, at, |byte| !b",()".contains(&byte));
        if index == position || text.get(at) != Some(&b',') {
            break;
        }
        at += 1;
    }
    None
}

/// The words of one command, as a shell, `ps` or a JSON list gives them.
struct Words<'a> {
    text: &'a [u8],
    at: usize,
    left: usize,
}

impl Iterator for Words<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let text = self.text;
        self.left = self.left.checked_sub(1)?;
        let start = self.past_gap();
        if matches!(
            text.get(start),
            None | Some(b'\r' | b'\n' | b'|' | b';' | b'&' | b']')
        ) {
            return None;
        }

        let mut end = start;
        while end < text.len() && !is_space(text[end]) && list_gap(text, end).is_none() {
            // A quote opens a string at a word's start or after a short option, and otherwise
            // closes an outer one.
            match Quote::at(text, end) {
                Some(quote) if end - start <= 2 => {
                    let closed =
                        quote.closed_at(text, end + quote.length(), text::line_end(text, end));
                    end = closed.unwrap_or(end) + quote.length();
                    break;
                }
                Some(_) if text.get(end + 1).is_none_or(|&byte| !is_word(byte)) => break,
                _ => end += 1,
            }
        }

        self.at = end;
        (end > start).then_some(start..end)
    }
}

impl<'a> Words<'a> {
    fn from(text: &'a [u8], at: usize) -> Self {
        Words {
            text: &text[..text.len().min(at + MAX_COMMAND)],
            at,
            left: MAX_WORDS,
        }
    }

    fn past_gap(&self) -> usize {
        let mut at = self.at;
        loop {
            at = run_end(self.text, at, is_blank);
            match list_gap(self.text, at) {
                Some(next) => return next,
                None if self.text[at..].starts_with(b"\\\n") => at += 2,
                None => return at,
            }
        }
    }
}

/// Past the `", "` between two strings of a list.
fn list_gap(text: &[u8], at: usize) -> Option<usize> {
    if !text[at..].starts_with(b"\",") {
        return None;
    }
    let next = run_end(text, at + 2, is_space);
    (text.get(next) == Some(&b'"')).then_some(next + 1)
}

fn unquoted(text: &[u8], word: Range<usize>) -> Range<usize> {
    match Quote::at(text, word.start) {
        Some(quote) if word.len() >= 2 * quote.length() => {
            word.start + quote.length()..word.end - quote.length()
        }
        _ => word,
    }
}
