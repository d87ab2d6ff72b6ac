//! The grammar: lists of pipelines of commands.

use super::braces;
use super::cursor::Cursor;
use super::limits::{MAX_COMMANDS, MAX_LINE, MAX_WORDS};
use super::quoting::{read_word, substitution};
use super::refusal::Refusal;
use super::tree::{Command, Node, Pipeline, Script, Sink, Streams, When};
use super::word::Piece::{self, Bare};
use super::word::Word;

/// Words that a shell would not take for a program's name.
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "!",
    "[[",
    "{",
    "}",
    "case",
    "coproc",
    "do",
    "done",
    "elif",
    "else",
    "esac",
    "fi",
    "for",
    "function",
    "if",
    "in",
    "select",
    "then",
    "time",
    "until",
    "while",
];

/// Each stands before any that is the start of it.
const REDIRECTIONS: &[&str] = &[
    "&>>", "&>", ">>", ">&", ">|", ">(", ">", "<<", "<>", "<&", "<(", "<",
];

const JOINERS: &str = "plain commands joined by | && || or ;";

/// Parses a whole line, or says what in it is outside the subset.
pub fn parse(line: &str) -> Result<Script, Refusal> {
    if line.len() > MAX_LINE {
        let length = line.len();
        let reason = format!("the line is {length} bytes long and the limit is {MAX_LINE}");
        return Err(Refusal::new(line, reason).hint("send it as several shorter calls"));
    }
    // A program would be given only what stands before it, and not the word that was judged.
    if line.contains('\0') {
        return Err(Refusal::new("\0", "a NUL byte cannot be part of a command").hint("remove it"));
    }

    let mut parser = Parser {
        cursor: Cursor { rest: line },
        commands: 0,
        words: 0,
        bytes: 0,
    };
    parser.script()
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    /// How much of each limit the line has used.
    commands: usize,
    words: usize,
    bytes: usize,
}

impl Parser<'_> {
    fn script(&mut self) -> Result<Script, Refusal> {
        let mut nodes = Vec::new();

        self.cursor.skip_blank_lines();
        while self.cursor.peek().is_some() {
            nodes.push(self.chain()?);

            let is_ended =
                self.cursor.eat(";") || self.cursor.eat("\n") || self.cursor.peek().is_none();
            if !is_ended {
                return Err(Refusal::new("&", "commands cannot run in the background")
                    .hint("join commands with ; or use corvid-ssh --detach for a long job"));
            }
            self.cursor.skip_blank_lines();
        }

        if nodes.is_empty() {
            return Err(Refusal::new(
                "(no command)",
                "there is no shell here, so a command is required",
            )
            .hint("corvid-ssh HOST COMMAND; corvid-ssh --list HOST shows what is allowed"));
        }
        let root = if nodes.len() == 1 {
            nodes.remove(0)
        } else {
            Node::Sequence(nodes)
        };
        Ok(Script { root })
    }

    /// Pipelines joined by `&&` and `||`, which bind equally, from the left.
    fn chain(&mut self) -> Result<Node<Command>, Refusal> {
        let mut chain = Node::Pipeline(self.pipeline()?);
        loop {
            let when = if self.cursor.eat("&&") {
                When::Succeeded
            } else if self.cursor.eat("||") {
                When::Failed
            } else {
                return Ok(chain);
            };

            self.cursor.skip_blank_lines();
            let then = Node::Pipeline(self.pipeline()?);
            chain = Node::Conditional {
                first: chain.into(),
                when,
                then: then.into(),
            };
        }
    }

    fn pipeline(&mut self) -> Result<Pipeline<Command>, Refusal> {
        let mut commands = Vec::new();
        loop {
            let mut command = self.command()?;

            let pipes_stderr = self.cursor.eat("|&");
            if pipes_stderr {
                command.streams.stderr = command.streams.stdout;
            }
            commands.push(command);

            let goes_on = pipes_stderr || (!self.cursor.is_at("||") && self.cursor.eat("|"));
            if !goes_on {
                return Ok(Pipeline { commands });
            }
            self.cursor.skip_blank_lines();
        }
    }

    fn command(&mut self) -> Result<Command, Refusal> {
        self.commands += 1;
        if self.commands > MAX_COMMANDS {
            let reason = format!("a line holds at most {MAX_COMMANDS} commands");
            let hint = "send it as several shorter calls";
            return Err(Refusal::new(self.cursor.rest, reason).hint(hint));
        }

        let mut command = Command::default();
        loop {
            self.cursor.skip_blanks();
            match self.cursor.peek() {
                Some('&') if self.cursor.is_at("&>") => {
                    self.redirection(&[], self.cursor.rest, &mut command.streams)?;
                }
                None | Some(';' | '\n' | '|' | '&') => break,
                Some(bracket @ ('(' | ')')) => {
                    let reason = "subshells and functions need a shell, and there is none";
                    let hint = format!("{JOINERS}; quote the bracket if it is text");
                    return Err(Refusal::new(bracket, reason).hint(hint));
                }
                Some(_) => self.word_or_redirection(&mut command)?,
            }
        }

        self.check_program(&command)?;
        Ok(command)
    }

    fn check_program(&mut self, command: &Command) -> Result<(), Refusal> {
        let Some(first) = command.words.first() else {
            let word = match self.cursor.peek() {
                Some(operator) => operator.to_string(),
                None => "(end of line)".into(),
            };
            return Err(Refusal::new(word, "a command is missing here").hint(JOINERS));
        };

        if first.is_bare() && KEYWORDS.contains(&first.text.as_str()) {
            let reason = "loops, conditions and groups need a shell, and there is none";
            let hint = format!("{JOINERS}, with globs or {{a,b}} for several files");
            return Err(Refusal::new(&first.text, reason).hint(hint));
        }
        Ok(())
    }

    fn word_or_redirection(&mut self, command: &mut Command) -> Result<(), Refusal> {
        let start = self.cursor.rest;
        let pieces = read_word(&mut self.cursor)?;

        if matches!(self.cursor.peek(), Some('<' | '>')) && names_descriptor(&pieces) {
            return self.redirection(&pieces, start, &mut command.streams);
        }
        command.words.extend(self.expand(pieces, start)?);
        Ok(())
    }

    /// No redirection that is taken here can write a file.
    fn redirection(
        &mut self,
        descriptor: &[Piece],
        start: &str,
        streams: &mut Streams,
    ) -> Result<(), Refusal> {
        let descriptor = Word::from_pieces(descriptor);
        let operator = self.redirection_operator();

        self.cursor.skip_blanks();
        let pieces = read_word(&mut self.cursor)?;
        let mut targets = self.expand(pieces, start)?;

        let typed = self.cursor.since(start);
        if matches!(operator, "<(" | ">(") {
            return Err(substitution(typed));
        }
        let [target] = &targets[..] else {
            return Err(unsupported_redirection(typed));
        };

        match (descriptor.text.as_str(), operator, target.text.as_str()) {
            ("" | "1", ">" | ">>", "/dev/null") => streams.stdout = Sink::Null,
            ("2", ">" | ">>", "/dev/null") => streams.stderr = Sink::Null,
            ("", "&>" | "&>>" | ">&", "/dev/null") => {
                streams.stdout = Sink::Null;
                streams.stderr = Sink::Null;
            }
            ("2", ">&", "1") => streams.stderr = streams.stdout,
            ("" | "1", ">&", "2") => streams.stdout = streams.stderr,
            ("" | "0", "<", name) if !name.is_empty() && streams.input.is_none() => {
                streams.input = targets.pop();
            }
            _ => return Err(unsupported_redirection(typed)),
        }
        Ok(())
    }

    fn redirection_operator(&mut self) -> &'static str {
        for operator in REDIRECTIONS {
            if self.cursor.eat(operator) {
                return operator;
            }
        }
        ""
    }

    /// The words that one typed word stands for, once its `{a,b}` lists are expanded.
    fn expand(&mut self, pieces: Vec<Piece>, start: &str) -> Result<Vec<Word>, Refusal> {
        let typed = self.cursor.since(start);
        let expanded = braces::expand(pieces).map_err(|reason| not_expanded(typed, reason))?;

        let mut words = Vec::new();
        for pieces in expanded {
            let word = Word::from_pieces(&pieces);
            if has_other_tilde(&word, &pieces) {
                return Err(not_expanded(typed, "only ~ and ~/PATH are expanded"));
            }

            self.words += 1;
            self.bytes += word.text.len();
            if self.words > MAX_WORDS || self.bytes > MAX_LINE {
                let reason = format!("a line holds at most {MAX_WORDS} words and {MAX_LINE} bytes");
                let hint = "use a glob, or send several shorter calls";
                return Err(Refusal::new(typed, reason).hint(hint));
            }
            words.push(word);
        }
        Ok(words)
    }
}

/// Whether a word that touches `<` or `>` belongs to the redirection: nothing, a number, or bash's
/// `{name}`.
fn names_descriptor(pieces: &[Piece]) -> bool {
    matches!(pieces, [Bare('{'), .., Bare('}')])
        || pieces.iter().all(|piece| matches!(piece, Bare('0'..='9')))
}

/// `~user` and `name=~`, which bash expands and this grammar does not.
fn has_other_tilde(word: &Word, pieces: &[Piece]) -> bool {
    if word.starts_at_home() && !matches!(pieces.get(1), None | Some(Bare('/'))) {
        return true;
    }

    let starts_value = |pair: &[Piece]| matches!(pair, [Bare('=' | ':'), Bare('~')]);
    !word.text.starts_with('-') && pieces.windows(2).any(starts_value)
}

fn not_expanded(typed: &str, reason: &str) -> Refusal {
    Refusal::new(typed, reason).hint("put the word in single quotes, or write it out in full")
}

fn unsupported_redirection(typed: &str) -> Refusal {
    let reason = "this redirection could write a file, or needs a shell";
    let hint = "2>&1, >/dev/null, 2>/dev/null, &>/dev/null or < FILE; output comes back to you \
                anyway, and --write writes a file";
    Refusal::new(typed, reason).hint(hint)
}
