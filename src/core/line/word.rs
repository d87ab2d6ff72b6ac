//! One word, as the segments that the evaluator fills in and joins.

use super::text::quote;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Word {
    segments: Vec<Segment>,
    /// The segments with their quotes removed and nothing filled in. Templates match this.
    pub text: String,
    /// The word as an `fnmatch` pattern, if it has an unquoted `*`, `?` or `[`.
    glob: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Segment {
    /// The `~` that starts a word.
    Home,
    /// Unquoted text, in which a wildcard is one.
    Bare(String),
    /// It is empty for `""`.
    Quoted(String),
    /// `$?`
    Status,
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
        Word::of(vec![Segment::Quoted(text.into())])
    }

    pub(super) fn from_pieces(pieces: &[Piece]) -> Self {
        let mut segments = Vec::new();
        for &piece in pieces {
            match (segments.last_mut(), piece) {
                (None, Piece::Bare('~')) => segments.push(Segment::Home),
                (Some(Segment::Bare(text)), Piece::Bare(c)) => text.push(c),
                (Some(Segment::Quoted(text)), Piece::Quoted(c)) => text.push(c),
                (Some(Segment::Quoted(_)), Piece::Quote) => {}
                (_, Piece::Bare(c)) => segments.push(Segment::Bare(c.into())),
                (_, Piece::Quoted(c)) => segments.push(Segment::Quoted(c.into())),
                (_, Piece::Quote) => segments.push(Segment::Quoted(String::new())),
                (_, Piece::Status) => segments.push(Segment::Status),
            }
        }
        Word::of(segments)
    }

    fn of(segments: Vec<Segment>) -> Self {
        let text = segments.iter().map(Segment::text).collect();
        let glob = pattern_of(&segments);
        Word {
            segments,
            text,
            glob,
        }
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn glob(&self) -> Option<&str> {
        self.glob.as_deref()
    }

    pub fn starts_at_home(&self) -> bool {
        self.segments.first() == Some(&Segment::Home)
    }

    /// Whether a part of it is known only once the commands before it have run.
    pub fn has_run_time_value(&self) -> bool {
        self.segments.contains(&Segment::Status)
    }

    /// Whether it has no quote, and so could be a shell's keyword.
    pub fn is_bare(&self) -> bool {
        matches!(self.segments[..], [Segment::Bare(_)])
    }

    /// The same word, with a quoted `~/` at its start taken for the home folder.
    pub fn with_home_in_force(&self) -> Word {
        match self.text.strip_prefix("~/") {
            Some(rest) if !self.starts_at_home() && !self.has_run_time_value() => {
                Word::of(vec![Segment::Home, Segment::Quoted(format!("/{rest}"))])
            }
            _ => self.clone(),
        }
    }

    /// As it could be typed again, with its wildcards and its `~` still in force.
    pub fn retyped(&self) -> String {
        let Some(pattern) = &self.glob else {
            if !self.starts_at_home() {
                return quote(&self.text).into();
            }
            return match self.text.strip_prefix("~/") {
                Some(rest) if !rest.is_empty() => format!("~/{}", quote(rest)),
                _ => self.text.clone(),
            };
        };

        // A pattern has a backslash before quoted punctuation, which a shell reads the same way.
        let mut typed = String::new();
        for c in pattern.chars() {
            if c.is_whitespace() {
                typed.extend(['\'', c, '\'']);
            } else {
                typed.push(c);
            }
        }
        typed
    }

    /// The name and value, if a shell would take this word as `NAME=value` in front of a command.
    pub fn assignment(&self) -> Option<(&str, &str)> {
        let Some(Segment::Bare(start)) = self.segments.first() else {
            return None;
        };
        let (name, _) = start.split_once('=')?;

        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_name.then(|| (name, &self.text[name.len() + 1..]))
    }
}

impl Segment {
    fn text(&self) -> &str {
        match self {
            Segment::Home => "~",
            Segment::Bare(text) | Segment::Quoted(text) => text,
            Segment::Status => "$?",
        }
    }
}

fn pattern_of(segments: &[Segment]) -> Option<String> {
    let is_wild = |segment: &Segment| matches!(segment, Segment::Bare(text) if text.contains(['*', '?', '[']));
    if !segments.iter().any(is_wild) {
        return None;
    }

    let mut pattern = String::new();
    for segment in segments {
        match segment {
            Segment::Home | Segment::Bare(_) => pattern += segment.text(),
            Segment::Quoted(text) => {
                for c in text.chars() {
                    if c.is_ascii_punctuation() && c != '/' {
                        pattern.push('\\');
                    }
                    pattern.push(c);
                }
            }
            Segment::Status => {}
        }
    }
    Some(pattern)
}
