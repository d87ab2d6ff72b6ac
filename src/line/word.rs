//! One word after quote removal, with the expansions that only the server can do.

/// A word with its quotes removed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// The word as an `fnmatch` pattern, if it has an unquoted `*`, `?` or `[`.
    pub glob: Option<String>,
    /// The word starts with a `~` that stands for the home folder.
    pub home: bool,
    /// Where in `text` a `$?` stands for the last exit status.
    pub status_at: Vec<usize>,
    /// Length of the part of `text` that precedes any quoting. Only there can `NAME=` start an assignment.
    pub bare_len: usize,
}

/// A character of a word being read, or a mark that leaves no character.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Piece {
    Bare(char),
    Quoted(char),
    /// An opening quote. It keeps `""` a word.
    Quote,
    Status,
}

impl Word {
    /// A word that means exactly `text`.
    pub fn literal(text: impl Into<String>) -> Self {
        Word { text: text.into(), ..Word::default() }
    }

    pub(super) fn from_pieces(pieces: &[Piece]) -> Self {
        let mut word = Word { home: pieces.first() == Some(&Piece::Bare('~')), ..Word::default() };
        let mut bare = true;
        for &piece in pieces {
            bare &= matches!(piece, Piece::Bare(_));
            match piece {
                Piece::Bare(c) | Piece::Quoted(c) => word.text.push(c),
                Piece::Quote => {}
                Piece::Status => {
                    word.status_at.push(word.text.len());
                    word.text.push_str("$?");
                }
            }
            if bare {
                word.bare_len = word.text.len();
            }
        }
        if pieces.iter().any(|piece| matches!(piece, Piece::Bare('*' | '?' | '['))) {
            let pattern = pieces.iter().flat_map(|&piece| match piece {
                Piece::Quoted(c) if c.is_ascii_punctuation() && c != '/' => [Some('\\'), Some(c)],
                Piece::Bare(c) | Piece::Quoted(c) => [None, Some(c)],
                Piece::Quote | Piece::Status => [None, None],
            });
            word.glob = Some(pattern.flatten().collect());
        }
        word
    }

    /// The text with each `$?` replaced.
    pub fn with_status(&self, status: u8) -> String {
        let mut text = self.text.clone();
        for &at in self.status_at.iter().rev() {
            text.replace_range(at..at + 2, &status.to_string());
        }
        text
    }

    /// As it could be typed again, with its wildcards and its `~` still in force.
    pub fn retyped(&self) -> String {
        let Some(pattern) = &self.glob else {
            return match self.text.strip_prefix("~/") {
                Some(rest) if self.home && !rest.is_empty() => format!("~/{}", super::quote(rest)),
                _ if self.home => self.text.clone(),
                _ => super::quote(&self.text).into(),
            };
        };

        // A pattern has a backslash before quoted punctuation, which a shell reads the same way.
        let mut typed = String::new();
        for c in pattern.chars() {
            if c.is_whitespace() { typed.extend(['\'', c, '\'']) } else { typed.push(c) }
        }
        typed
    }

    /// The name and value, if a shell would take this word as `NAME=value` in front of a command.
    pub fn assignment(&self) -> Option<(&str, &str)> {
        let (name, value) = self.text.split_once('=')?;
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_name && name.len() < self.bare_len).then_some((name, value))
    }
}
