//! Matching one command's words against one template, reading options as the program would.

use std::ops::Range;

use super::options::{NUMBER, Options, Takes};
use super::param::{Param, PathUse};
use super::spec::Style;
use super::template::Item;
use super::{Role, Template};
use crate::core::line::Word;

/// One argument, and what the template made of it.
#[derive(Debug, Clone)]
pub struct Arg {
    pub word: Word,
    pub path: Option<PathUse>,
    /// Where the path starts in the word: past `--file=`, for one.
    pub path_at: usize,
    /// It is one of a list of operands, so a glob may stand for any number of them.
    pub in_list: bool,
}

impl Arg {
    pub(super) fn new(word: Word) -> Self {
        Arg {
            word,
            path: None,
            path_at: 0,
            in_list: false,
        }
    }

    /// Fails if a glob has matched more paths than there is a place for.
    pub fn check_count(&self, matches: usize) -> Result<(), crate::core::line::Refusal> {
        let reason = || format!("it matches {matches} paths, and one is wanted here");
        if matches > 1 && !self.in_list {
            Err(crate::core::line::Refusal::new(&self.word.text, reason()).hint("name one of them"))
        } else {
            Ok(())
        }
    }

    /// The use of its path. To a program that reads, `-` is standard input and no path.
    pub fn path_use(&self) -> Option<PathUse> {
        self.path.filter(|path_use| {
            &self.word.text[self.path_at..] != "-"
                || !matches!(path_use, PathUse::Read | PathUse::Tree)
        })
    }

    /// Its wildcard pattern, if it is a path that is to be expanded.
    pub fn glob(&self) -> Option<&str> {
        self.word
            .glob()
            .filter(|_| self.path_at == 0 && self.path != Some(PathUse::Fixed))
    }

    /// The file of a `<`, where `-` is a name like any other.
    pub fn input(word: &Word) -> Self {
        Arg::path(
            if word.text == "-" {
                Word::literal("./-")
            } else {
                word.clone()
            },
            PathUse::Read,
        )
    }

    pub fn path(word: Word, path_use: PathUse) -> Self {
        Arg {
            path: Some(path_use),
            ..Arg::new(word)
        }
    }
}

pub(super) struct Match {
    pub args: Vec<Arg>,
    /// The words of each command that an option such as `-exec` starts.
    pub inner: Vec<Range<usize>>,
    /// The position just after the subcommand.
    pub insert_at: usize,
    /// The path operands, without the paths that are option values.
    pub path_operands: Vec<usize>,
    /// One of the template's `selects` was given.
    pub selects: bool,
}

/// Why a template did not match. Words are borrowed, so that trying many templates stays cheap.
pub(super) enum Miss<'a> {
    Subcommand(Option<&'a str>),
    Option {
        word: &'a str,
        name: String,
        options: &'a Options,
    },
    Value {
        option: &'a str,
        value: &'a str,
        param: &'a Param,
    },
    NoValue(&'a str),
    Operand(&'a str, Option<&'a Item>),
    NoOperand(&'a Item),
    Required,
}

/// How far a failed match got: subcommand words, then all words. The furthest one explains the refusal.
pub(super) type Progress = (usize, usize);

pub(super) fn match_words<'a>(
    template: &'a Template,
    words: &'a [Word],
    role: &'a Role,
) -> Result<Match, (Progress, Miss<'a>)> {
    let mut scan = Scan {
        template,
        role,
        words,
        next: 0,
        operands: Vec::new(),
        options_end: usize::MAX,
        seen: Vec::new(),
        paths: Vec::new(),
        inner: Vec::new(),
    };
    scan.run().map_err(|miss| {
        (
            (scan.operands.len().min(template.subcommands), scan.next),
            miss,
        )
    })
}

struct Scan<'a> {
    template: &'a Template,
    role: &'a Role,
    words: &'a [Word],
    next: usize,
    operands: Vec<usize>,
    /// The first word that the program will not read as an option.
    options_end: usize,
    seen: Vec<&'a str>,
    /// Option values that are paths: word, offset and use.
    paths: Vec<(usize, usize, PathUse)>,
    inner: Vec<Range<usize>>,
}

impl<'a> Scan<'a> {
    fn run(&mut self) -> Result<Match, Miss<'a>> {
        let template = self.template;
        while let Some(word) = self.take() {
            let in_subcommand = self.operands.len() < template.subcommands;
            let options = template
                .leading
                .as_ref()
                .filter(|_| in_subcommand)
                .unwrap_or(&template.options);
            let open = self.next <= self.options_end;
            if open && word == "--" && !in_subcommand {
                self.options_end = self.next;
                if !template.parses_options() {
                    self.operands.push(self.next - 1);
                }
            } else if open
                && template.parses_options()
                && (is_dashed(word) || options.get(word).is_some())
            {
                self.option(word, options)?;
            } else if in_subcommand
                && !template.items[self.operands.len()]
                    .param
                    .takes(word, self.role)
            {
                return Err(Miss::Subcommand(Some(word)));
            } else {
                self.operands.push(self.next - 1);
                if template.style == Style::Ordered && !in_subcommand {
                    self.options_end = self.options_end.min(self.next);
                }
            }
        }
        if self.operands.len() < template.subcommands {
            return Err(Miss::Subcommand(None));
        }
        if !template.requires.is_empty() && !self.saw_any(&template.requires) {
            self.next = 0;
            return Err(Miss::Required);
        }
        self.next += 1;
        let (words, is_literal) = (self.words, !template.parses_options());
        let items = self.assign_operands().inspect_err(|miss| {
            // A word-for-word form has read nothing past the first word that is not its own.
            if let (Miss::Operand(word, _), true) = (miss, is_literal) {
                self.next = words
                    .iter()
                    .position(|typed| typed.text == *word)
                    .unwrap_or(0)
                    + 1;
            }
        })?;
        Ok(self.finish(&items))
    }

    fn option(&mut self, word: &'a str, options: &'a Options) -> Result<(), Miss<'a>> {
        let unknown = |name: &str| Miss::Option {
            word,
            name: name.into(),
            options,
        };
        if let Some((name, takes)) = options.get(word).filter(|_| word != NUMBER) {
            return self.values(name, takes, None);
        }
        if options.get(NUMBER).is_some() && word[1..].bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(());
        }
        if word.starts_with("--") || self.template.style == Style::Words {
            let name = word.split('=').next().unwrap_or(word);
            let (name, takes) = options
                .get(name)
                .filter(|_| name != word)
                .ok_or_else(|| unknown(name))?;
            return self.values(name, takes, Some(name.len() + 1));
        }
        for (at, letter) in word.char_indices().skip(1) {
            let name = format!("-{letter}");
            let (name, takes) = options.get(&name).ok_or_else(|| unknown(&name))?;
            let rest = at + letter.len_utf8();
            if !matches!(takes, Takes::Values(values) if values.is_empty()) {
                return self.values(name, takes, (rest < word.len()).then_some(rest));
            }
            self.seen.push(name);
        }
        Ok(())
    }

    /// Takes an option's values. `attached` is where the first one starts in the option's own word.
    fn values(
        &mut self,
        option: &'a str,
        takes: &'a Takes,
        mut attached: Option<usize>,
    ) -> Result<(), Miss<'a>> {
        self.seen.push(option);
        let params = match takes {
            Takes::Optional(param) if attached.is_some() => std::slice::from_ref(param),
            Takes::Optional(_) => &[],
            Takes::Values(params) => params,
        };
        if params.is_empty() && attached.is_some() {
            return Err(Miss::Operand(&self.words[self.next - 1].text, None));
        }
        for param in params {
            if matches!(**param, Param::Command) && attached.is_none() {
                self.inner_command(option)?;
                continue;
            }
            let offset = match attached.take() {
                Some(offset) => offset,
                // Were the pack wrong about this option taking a value, `--anything` would be live.
                None if self
                    .words
                    .get(self.next)
                    .is_none_or(|word| word.text.starts_with("--")) =>
                {
                    return Err(Miss::NoValue(option));
                }
                None => self.take().map_or(0, |_| 0),
            };
            let value = &self.words[self.next - 1].text[offset..];
            // Some programs take a word that starts with either sign for their next option.
            let is_signed = offset == 0
                && param.path_use().is_some()
                && (is_dashed(value) || value.starts_with('+'));
            if is_signed || !param.takes(value, self.role) {
                return Err(Miss::Value {
                    option,
                    value,
                    param,
                });
            }
            self.paths.extend(
                param
                    .path_use()
                    .map(|path_use| (self.next - 1, offset, path_use)),
            );
        }
        Ok(())
    }

    fn inner_command(&mut self, option: &'a str) -> Result<(), Miss<'a>> {
        let start = self.next;
        while let Some(word) = self.take() {
            if self.next > start + 1
                && (word == ";" || (word == "+" && self.words[self.next - 2].text == "{}"))
            {
                self.inner.push(start..self.next - 1);
                return Ok(());
            }
        }
        Err(Miss::NoValue(option))
    }

    /// Gives each operand an item, earlier items first. The table keeps this linear in the operands.
    fn assign_operands(&self) -> Result<Vec<&'a Item>, Miss<'a>> {
        let items: Vec<_> = self
            .template
            .items
            .iter()
            .filter(|item| !self.saw_any(&item.replaced_by))
            .collect();
        let count = self.operands.len();
        // reach[i][n]: the first i items can take the first n operands. took[i][n]: with item i - 1 taking the last.
        let mut reach = vec![vec![false; count + 1]; items.len() + 1];
        let mut took = reach.clone();
        reach[0][0] = true;
        for (i, item) in items.iter().enumerate() {
            for n in 0..=count {
                let may_take = n > 0 && (reach[i][n - 1] || (item.repeats && took[i + 1][n - 1]));
                took[i + 1][n] = may_take && self.fits(item, self.operands[n - 1]);
                reach[i + 1][n] = took[i + 1][n] || (item.optional && reach[i][n]);
            }
        }
        if !reach[items.len()][count] {
            let furthest = (0..=count)
                .rfind(|&n| reach.iter().any(|row| row[n]))
                .unwrap_or(0);
            let mut expected = (0..items.len())
                .filter(|&i| reach[i][furthest] || (items[i].repeats && took[i + 1][furthest]));
            return Err(match (self.operands.get(furthest), expected.next_back()) {
                (None, Some(i)) => Miss::NoOperand(items[i]),
                (at, i) => Miss::Operand(
                    at.map_or("", |&at| &self.words[at].text),
                    i.map(|i| items[i]),
                ),
            });
        }
        let mut assigned = Vec::with_capacity(count);
        let mut n = count;
        for (i, item) in items.iter().enumerate().rev() {
            let mut satisfied = item.optional;
            while !(satisfied && reach[i][n]) {
                assigned.push(*item);
                (n, satisfied) = (n - 1, true);
            }
        }
        assigned.reverse();
        Ok(assigned)
    }

    fn fits(&self, item: &Item, at: usize) -> bool {
        let word = &self.words[at].text;
        let could_be_option = is_dashed(word) && item.prefix.is_empty() && at < self.options_end;
        word.strip_prefix(&item.prefix)
            .is_some_and(|value| item.param.takes(value, self.role))
            && !(could_be_option && item.param.is_open())
    }

    fn finish(&mut self, items: &[&Item]) -> Match {
        let mut args: Vec<_> = self.words.iter().cloned().map(Arg::new).collect();
        for &(at, offset, path_use) in &self.paths {
            (args[at].path, args[at].path_at) = (Some(path_use), offset);
        }
        let mut path_operands = Vec::new();
        for (&at, item) in self.operands.iter().zip(items) {
            let arg = &mut args[at];
            if item.name.is_none() && arg.word.text.starts_with('/') {
                arg.path = Some(PathUse::Fixed);
            } else if let Some(path_use) = item.param.path_use() {
                (arg.path, arg.path_at, arg.in_list) =
                    (Some(path_use), item.prefix.len(), item.repeats);
                path_operands.push(at);
            }
        }
        let insert_at = self.operands[..self.template.subcommands]
            .last()
            .map_or(0, |at| at + 1);
        let selects = self.saw_any(&self.template.selects);
        Match {
            args,
            inner: std::mem::take(&mut self.inner),
            insert_at,
            path_operands,
            selects,
        }
    }

    fn take(&mut self) -> Option<&'a str> {
        let word = self.words.get(self.next)?;
        self.next += 1;
        Some(&word.text)
    }

    fn saw_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.seen.contains(&name.as_str()))
    }
}

fn is_dashed(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}
