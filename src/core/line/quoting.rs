//! Reading one word: its quotes, its backslashes and its `$`.

use super::cursor::Cursor;
use super::refusal::Refusal;
use super::word::Piece::{self, Bare, Quoted};

/// The characters that end a word, unless they are quoted.
const WORD_ENDS: &str = " \t\n;&|<>()";

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Double,
}

/// Reads up to the next unquoted blank or operator.
pub fn read_word(cursor: &mut Cursor) -> Result<Vec<Piece>, Refusal> {
    let start = cursor.rest;
    let mut pieces = Vec::new();

    while let Some(c) = cursor.peek()
        && !WORD_ENDS.contains(c)
    {
        let at = cursor.rest;
        cursor.take();

        match c {
            '\'' => single_quoted(cursor, start, &mut pieces)?,
            '"' => double_quoted(cursor, start, &mut pieces)?,
            '\\' => pieces.push(escaped(cursor)?),
            '$' => pieces.push(dollar(cursor, at, Quoting::None)?),
            '`' => return Err(substitution(at)),
            c if c.is_control() => return Err(control_character(c)),
            c => pieces.push(Bare(c)),
        }
    }
    Ok(pieces)
}

fn single_quoted(cursor: &mut Cursor, word: &str, pieces: &mut Vec<Piece>) -> Result<(), Refusal> {
    let Some((inside, rest)) = cursor.rest.split_once('\'') else {
        return Err(unclosed(word));
    };

    pieces.push(Piece::Quote);
    pieces.extend(inside.chars().map(Quoted));
    cursor.rest = rest;
    Ok(())
}

fn double_quoted(cursor: &mut Cursor, word: &str, pieces: &mut Vec<Piece>) -> Result<(), Refusal> {
    pieces.push(Piece::Quote);

    while let Some(c) = cursor.peek() {
        let at = cursor.rest;
        cursor.take();

        match c {
            '"' => {
                pieces.push(Piece::Quote);
                return Ok(());
            }
            '\\' if cursor.rest.starts_with(['$', '`', '"', '\\']) => pieces.push(escaped(cursor)?),
            '$' => pieces.push(dollar(cursor, at, Quoting::Double)?),
            '`' => return Err(substitution(at)),
            c => pieces.push(Quoted(c)),
        }
    }
    Err(unclosed(word))
}

/// What follows a backslash.
fn escaped(cursor: &mut Cursor) -> Result<Piece, Refusal> {
    match cursor.take() {
        Some(c) => Ok(Quoted(c)),
        None => Err(Refusal::new("\\", "the line ends in a backslash").hint("remove or quote it")),
    }
}

/// What follows a `$`: the exit status, nothing that a shell expands, or a refusal. `at` is the
/// line from the `$` on.
fn dollar(cursor: &mut Cursor, at: &str, quoting: Quoting) -> Result<Piece, Refusal> {
    match cursor.peek() {
        Some('?') => {
            cursor.take();
            Ok(Piece::Status)
        }
        Some('(' | '[') => Err(substitution(at)),
        Some(c) if c.is_ascii_alphanumeric() || "_{@*#-$!".contains(c) => Err(variable(at)),
        Some('\'' | '"') if quoting == Quoting::None => {
            let hint = "plain quotes around the character itself, or the program's own escape, \
                        such as awk -F'\\t'";
            Err(Refusal::new(at, "$'...' quoting differs between shells").hint(hint))
        }
        // bash expands {a,b} first, which can bring a name up to a `$` that had none.
        Some(',' | '}') if quoting == Quoting::None => {
            Err(Refusal::new(at, "a bare $ is ambiguous here").hint("put it in single quotes"))
        }
        _ => Ok(Quoted('$')),
    }
}

pub fn substitution(at: &str) -> Refusal {
    Refusal::new(at, "substitution needs a shell, and there is none")
        .hint("run the inner command first, then send its result as plain text")
}

fn variable(at: &str) -> Refusal {
    let name = at.split([' ', '"', '/', ';', '\n']).next().unwrap_or(at);
    Refusal::new(name, "variables need a shell, and there is none")
        .hint("write the value itself; if the $ is meant for the program, put it in single quotes")
}

fn unclosed(word: &str) -> Refusal {
    Refusal::new(word, "this quote is never closed").hint("add the closing quote")
}

fn control_character(c: char) -> Refusal {
    let reason = "an unquoted control character is read differently by different programs";
    Refusal::new(c, reason).hint("end lines with a plain newline (LF), or quote the character")
}
