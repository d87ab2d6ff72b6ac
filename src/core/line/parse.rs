//! The grammar: lists of pipelines of commands.

use super::word::Piece::{self, Bare, Quoted};
use super::{
    Command, MAX_COMMANDS, MAX_LINE, MAX_WORDS, Node, Pipeline, Refusal, Script, Sink, When, Word,
    braces,
};

const KEYWORDS: &[&str] = &[
    "!", "[[", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "time", "until", "while",
];
const JOINERS: &str = "plain commands joined by | && || or ;";

/// Parses a whole line, or says what in it is outside the subset.
pub fn parse(line: &str) -> Result<Script, Refusal> {
    if line.len() > MAX_LINE {
        let reason = format!(
            "the line is {} bytes long and the limit is {MAX_LINE}",
            line.len()
        );
        return Err(Refusal::new(line, reason).hint("send it as several shorter calls"));
    }
    if line.contains('\0') {
        return Err(Refusal::new("\0", "a NUL byte cannot be part of a command").hint("remove it"));
    }
    Parser {
        rest: line,
        commands: 0,
        words: 0,
        bytes: 0,
    }
    .script()
}

struct Parser<'a> {
    rest: &'a str,
    commands: usize,
    words: usize,
    bytes: usize,
}

impl Parser<'_> {
    fn script(&mut self) -> Result<Script, Refusal> {
        let mut nodes = Vec::new();

        self.skip_blank_lines();
        while self.peek().is_some() {
            nodes.push(self.chain()?);

            let is_ended = self.eat(";") || self.eat("\n") || self.peek().is_none();
            if !is_ended {
                return Err(Refusal::new("&", "commands cannot run in the background")
                    .hint("join commands with ; or use corvid-ssh --detach for a long job"));
            }
            self.skip_blank_lines();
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
            let when = if self.eat("&&") {
                When::Succeeded
            } else if self.eat("||") {
                When::Failed
            } else {
                return Ok(chain);
            };

            self.skip_blank_lines();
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
            let with_stderr = self.eat("|&");
            if with_stderr {
                command.streams.stderr = command.streams.stdout;
            }
            commands.push(command);
            if !with_stderr && (self.sees("||") || !self.eat("|")) {
                return Ok(Pipeline { commands });
            }
            self.skip_blank_lines();
        }
    }

    fn command(&mut self) -> Result<Command, Refusal> {
        self.commands += 1;
        if self.commands > MAX_COMMANDS {
            return Err(Refusal::new(
                self.rest,
                format!("a line holds at most {MAX_COMMANDS} commands"),
            )
            .hint("send it as several shorter calls"));
        }
        let mut command = Command::default();
        loop {
            self.skip_blanks();
            let start = self.rest;
            match self.peek() {
                Some('&') if self.sees("&>") => self.redirection(&[], start, &mut command)?,
                None | Some(';' | '\n' | '|' | '&') => break,
                Some(c @ ('(' | ')')) => {
                    return Err(Refusal::new(
                        c,
                        "subshells and functions need a shell, and there is none",
                    )
                    .hint(format!("{JOINERS}; quote the bracket if it is text")));
                }
                Some(_) => {
                    let pieces = self.word()?;
                    if matches!(self.peek(), Some('<' | '>')) && names_descriptor(&pieces) {
                        self.redirection(&pieces, start, &mut command)?;
                    } else {
                        let words = self.expand(pieces, start)?;
                        command.words.extend(words);
                    }
                }
            }
        }
        let Some(first) = command.words.first() else {
            let word = self.peek().map_or("(end of line)".into(), String::from);
            return Err(Refusal::new(word, "a command is missing here").hint(JOINERS));
        };
        if first.is_bare() && KEYWORDS.contains(&first.text.as_str()) {
            return Err(Refusal::new(
                &first.text,
                "loops, conditions and groups need a shell, and there is none",
            )
            .hint(format!(
                "{JOINERS}, with globs or {{a,b}} for several files"
            )));
        }
        Ok(command)
    }

    fn redirection(
        &mut self,
        descriptor: &[Piece],
        start: &str,
        command: &mut Command,
    ) -> Result<(), Refusal> {
        let operators = [
            "&>>", "&>", ">>", ">&", ">|", ">(", ">", "<<", "<>", "<&", "<(", "<",
        ];
        let operator = operators
            .into_iter()
            .find(|operator| self.eat(operator))
            .unwrap_or_default();
        self.skip_blanks();
        let pieces = self.word()?;
        let target = self.expand(pieces, start)?;
        let streams = &mut command.streams;
        let name = if let [only] = &target[..] {
            only.text.as_str()
        } else {
            ""
        };
        match (Word::from_pieces(descriptor).text.as_str(), operator, name) {
            ("" | "1", ">" | ">>", "/dev/null") => streams.stdout = Sink::Null,
            ("2", ">" | ">>", "/dev/null") => streams.stderr = Sink::Null,
            ("", "&>" | "&>>" | ">&", "/dev/null") => {
                (streams.stdout, streams.stderr) = (Sink::Null, Sink::Null)
            }
            ("2", ">&", "1") => streams.stderr = streams.stdout,
            ("" | "1", ">&", "2") => streams.stdout = streams.stderr,
            ("" | "0", "<", name) if !name.is_empty() && streams.input.is_none() => {
                streams.input = target.into_iter().next()
            }
            (_, "<(" | ">(", _) => return Err(substitution(self.since(start))),
            _ => {
                return Err(Refusal::new(self.since(start), "this redirection could write a file, or needs a shell")
                    .hint("2>&1, >/dev/null, 2>/dev/null, &>/dev/null or < FILE; output comes back to you anyway, and --write writes a file"));
            }
        }
        Ok(())
    }

    /// Reads up to the next unquoted blank or operator.
    fn word(&mut self) -> Result<Vec<Piece>, Refusal> {
        let start = self.rest;
        let unclosed =
            || Refusal::new(start, "this quote is never closed").hint("add the closing quote");
        let mut pieces = Vec::new();
        let mut in_quotes = false;
        while let Some(c) = self.peek() {
            if !in_quotes && " \t\n;&|<>()".contains(c) {
                break;
            }
            let at = self.rest;
            self.take();
            match c {
                '"' => {
                    in_quotes = !in_quotes;
                    pieces.push(Piece::Quote);
                }
                '\'' if !in_quotes => {
                    let (inside, rest) = self.rest.split_once('\'').ok_or_else(unclosed)?;
                    pieces.push(Piece::Quote);
                    pieces.extend(inside.chars().map(Quoted));
                    self.rest = rest;
                }
                '\\' if in_quotes && !self.rest.starts_with(['$', '`', '"', '\\']) => {
                    pieces.push(Quoted(c))
                }
                '\\' => {
                    let dangling = || {
                        Refusal::new("\\", "the line ends in a backslash")
                            .hint("remove or quote it")
                    };
                    pieces.push(Quoted(self.take().ok_or_else(dangling)?));
                }
                '`' => return Err(substitution(at)),
                '$' => pieces.push(self.dollar(at, in_quotes)?),
                c if in_quotes => pieces.push(Quoted(c)),
                c if c.is_control() => {
                    return Err(Refusal::new(
                        c,
                        "an unquoted control character is read differently by different programs",
                    )
                    .hint("end lines with a plain newline (LF), or quote the character"));
                }
                c => pieces.push(Bare(c)),
            }
        }
        if in_quotes {
            Err(unclosed())
        } else {
            Ok(pieces)
        }
    }

    /// What follows a `$`: the exit status, nothing that a shell expands, or a refusal.
    fn dollar(&mut self, at: &str, in_quotes: bool) -> Result<Piece, Refusal> {
        match self.peek() {
            Some('?') => {
                self.take();
                Ok(Piece::Status)
            }
            Some('(' | '[') => Err(substitution(at)),
            Some('\'' | '"') if !in_quotes => Err(Refusal::new(at, "$'...' quoting differs between shells")
                .hint("plain quotes around the character itself, or the program's own escape, such as awk -F'\\t'")),
            Some(c) if c.is_ascii_alphanumeric() || "_{@*#-$!".contains(c) => {
                let name = at.split([' ', '"', '/', ';', '\n']).next().unwrap_or(at);
                Err(Refusal::new(name, "variables need a shell, and there is none")
                    .hint("write the value itself; if the $ is meant for the program, put it in single quotes"))
            }
            // bash expands {a,b} first, which can bring a name up to a `$` that had none.
            Some(',' | '}') if !in_quotes => {
                Err(Refusal::new(at, "a bare $ is ambiguous here").hint("put it in single quotes"))
            }
            _ => Ok(Quoted('$')),
        }
    }

    fn expand(&mut self, pieces: Vec<Piece>, start: &str) -> Result<Vec<Word>, Refusal> {
        let typed = self.since(start);
        let refuse = |reason| {
            Refusal::new(typed, reason)
                .hint("put the word in single quotes, or write it out in full")
        };
        let mut words = Vec::new();
        for pieces in braces::expand(pieces).map_err(refuse)? {
            let word = Word::from_pieces(&pieces);
            let named_home =
                word.starts_at_home() && !matches!(pieces.get(1), None | Some(Bare('/')));
            let in_value = |pair: &[Piece]| matches!(pair, [Bare('=' | ':'), Bare('~')]);
            if named_home || (!word.text.starts_with('-') && pieces.windows(2).any(in_value)) {
                return Err(refuse("only ~ and ~/PATH are expanded"));
            }
            self.words += 1;
            self.bytes += word.text.len();
            if self.words > MAX_WORDS || self.bytes > MAX_LINE {
                return Err(Refusal::new(
                    typed,
                    format!("a line holds at most {MAX_WORDS} words and {MAX_LINE} bytes"),
                )
                .hint("use a glob, or send several shorter calls"));
            }
            words.push(word);
        }
        Ok(words)
    }

    fn skip_blank_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") {}
        if self.peek() == Some('#') {
            self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
        }
    }

    /// The next character. A shell joins continued lines before it looks for operators, so this does too.
    fn peek(&mut self) -> Option<char> {
        while let Some(rest) = self.rest.strip_prefix("\\\n") {
            self.rest = rest;
        }
        self.rest.chars().next()
    }

    fn take(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, operator: &str) -> bool {
        self.peek();
        let start = self.rest;
        let found = operator
            .chars()
            .all(|c| self.peek() == Some(c) && self.take().is_some());
        if !found {
            self.rest = start;
        }
        found
    }

    fn sees(&mut self, operator: &str) -> bool {
        let start = self.rest;
        let found = self.eat(operator);
        self.rest = start;
        found
    }

    fn since<'s>(&self, start: &'s str) -> &'s str {
        &start[..start.len() - self.rest.len()]
    }
}

/// Whether a word that touches `<` or `>` belongs to the redirection: nothing, a number, or bash's `{name}`.
fn names_descriptor(pieces: &[Piece]) -> bool {
    matches!(pieces, [Bare('{'), .., Bare('}')])
        || pieces.iter().all(|piece| matches!(piece, Bare('0'..='9')))
}

fn substitution(at: &str) -> Refusal {
    Refusal::new(at, "substitution needs a shell, and there is none")
        .hint("run the inner command first, then send its result as plain text")
}
