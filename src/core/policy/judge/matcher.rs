//! Matching one command's words against one template, reading options as the program would.

use std::ops::Range;

use super::arg::Arg;
use super::operands::{self, Misfit};
use crate::core::line::Word;
use crate::core::policy::role::items::Item;
use crate::core::policy::role::lists::Lists;
use crate::core::policy::role::options::{NUMBER, Options, Takes};
use crate::core::policy::role::params::Param;
use crate::core::policy::role::spec::Style;
use crate::core::policy::{PathUse, Template};

pub struct Match {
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
pub enum Miss<'a> {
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

/// How far a failed match got. The furthest one explains the refusal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    pub subcommand_words: usize,
    all_words: usize,
}

pub fn match_words<'a>(
    template: &'a Template,
    words: &'a [Word],
    lists: &'a Lists,
) -> Result<Match, (Progress, Miss<'a>)> {
    let mut scan = Scan {
        template,
        lists,
        words,
        next: 0,
        operands: Vec::new(),
        options_end: None,
        seen: Vec::new(),
        path_values: Vec::new(),
        inner: Vec::new(),
    };

    if let Err(miss) = scan.sort_words() {
        return Err((scan.progress(scan.next), miss));
    }
    if !template.requires.is_empty() && !scan.saw_any(&template.requires) {
        return Err((scan.progress(0), Miss::Required));
    }

    match scan.assign_operands() {
        Ok(items) => Ok(scan.into_match(&items)),
        Err(miss) => Err((scan.progress_among_operands(&miss), miss)),
    }
}

struct Scan<'a> {
    template: &'a Template,
    lists: &'a Lists,
    words: &'a [Word],
    /// How many words have been taken.
    next: usize,
    /// The positions of the words that are neither options nor their values.
    operands: Vec<usize>,
    /// The first word that the program will not read as an option.
    options_end: Option<usize>,
    /// The options given, by their listed names.
    seen: Vec<&'a str>,
    path_values: Vec<PathValue>,
    inner: Vec<Range<usize>>,
}

/// An option's value that is a path.
struct PathValue {
    word: usize,
    offset: usize,
    path_use: PathUse,
}

impl<'a> Scan<'a> {
    /// Tells options from operands, and checks the options and the subcommand.
    fn sort_words(&mut self) -> Result<(), Miss<'a>> {
        while let Some(word) = self.take() {
            if self.is_in_subcommand() {
                self.before_subcommand_ends(word)?;
            } else {
                self.after_subcommand(word)?;
            }
        }

        if self.is_in_subcommand() {
            return Err(Miss::Subcommand(None));
        }
        Ok(())
    }

    fn before_subcommand_ends(&mut self, word: &'a str) -> Result<(), Miss<'a>> {
        let template = self.template;
        let options = template.leading.as_ref().unwrap_or(&template.options);
        if self.is_option(word, options) {
            return self.option(word, options);
        }

        let expected = &template.items[self.operands.len()];
        if !expected.param.takes(word, self.lists) {
            return Err(Miss::Subcommand(Some(word)));
        }
        self.operands.push(self.next - 1);
        Ok(())
    }

    fn after_subcommand(&mut self, word: &'a str) -> Result<(), Miss<'a>> {
        let template = self.template;
        let at = self.next - 1;
        if self.options_end.is_some() {
            self.operands.push(at);
            return Ok(());
        }

        if word == "--" {
            self.options_end = Some(self.next);
            // A word-for-word form has to spell it out, as it does any other word.
            if !template.parses_options() {
                self.operands.push(at);
            }
            return Ok(());
        }
        if self.is_option(word, &template.options) {
            return self.option(word, &template.options);
        }

        self.operands.push(at);
        if template.style == Style::Ordered {
            self.options_end = Some(self.next);
        }
        Ok(())
    }

    fn is_option(&self, word: &str, options: &Options) -> bool {
        self.template.parses_options() && (is_dashed(word) || options.has(word))
    }

    /// Only a name that is listed in full is taken, since a program may read an abbreviation as
    /// another option.
    fn option(&mut self, word: &'a str, options: &'a Options) -> Result<(), Miss<'a>> {
        if word != NUMBER
            && let Some((name, takes)) = options.get(word)
        {
            return self.values(name, takes, None);
        }
        if options.has(NUMBER) && word[1..].bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(());
        }

        if word.starts_with("--") || self.template.style == Style::Words {
            self.option_with_equals(word, options)
        } else {
            self.cluster(word, options)
        }
    }

    /// `--name=value`
    fn option_with_equals(&mut self, word: &'a str, options: &'a Options) -> Result<(), Miss<'a>> {
        let Some((name, _)) = word.split_once('=') else {
            return Err(unlisted(word, word, options));
        };
        let Some((name, takes)) = options.get(name) else {
            return Err(unlisted(word, name, options));
        };
        self.values(name, takes, Some(name.len() + 1))
    }

    /// `-abn5`: the first letter that takes a value has the rest of the word.
    fn cluster(&mut self, word: &'a str, options: &'a Options) -> Result<(), Miss<'a>> {
        for (at, letter) in word.char_indices().skip(1) {
            let name = format!("-{letter}");
            let Some((name, takes)) = options.get(&name) else {
                return Err(unlisted(word, &name, options));
            };

            if !takes.is_nothing() {
                let rest = at + letter.len_utf8();
                let attached = (rest < word.len()).then_some(rest);
                return self.values(name, takes, attached);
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
        attached: Option<usize>,
    ) -> Result<(), Miss<'a>> {
        self.seen.push(option);
        let mut params = match takes {
            Takes::Optional(param) if attached.is_some() => std::slice::from_ref(param),
            Takes::Optional(_) => &[],
            Takes::Values(params) => params,
        };

        if let Some(offset) = attached {
            let [first, rest @ ..] = params else {
                return Err(Miss::Operand(self.last_taken(), None));
            };
            self.check_value(option, first, offset)?;
            params = rest;
        }
        for param in params {
            self.separate_value(option, param)?;
        }
        Ok(())
    }

    fn separate_value(&mut self, option: &'a str, param: &'a Param) -> Result<(), Miss<'a>> {
        if matches!(param, Param::Command) {
            return self.inner_command(option);
        }

        // Were the pack wrong about this option taking a value, `--anything` would be live.
        let next = self.words.get(self.next);
        if next.is_none_or(|word| word.text.starts_with("--")) {
            return Err(Miss::NoValue(option));
        }

        self.next += 1;
        self.check_value(option, param, 0)
    }

    /// The value is the last word taken, from `offset` on.
    fn check_value(
        &mut self,
        option: &'a str,
        param: &'a Param,
        offset: usize,
    ) -> Result<(), Miss<'a>> {
        let value = &self.last_taken()[offset..];

        // Some programs take a word that starts with either sign for their next option.
        let is_signed = offset == 0 && (is_dashed(value) || value.starts_with('+'));
        if (is_signed && param.path_use().is_some()) || !param.takes(value, self.lists) {
            return Err(Miss::Value {
                option,
                value,
                param,
            });
        }

        if let Some(path_use) = param.path_use() {
            self.path_values.push(PathValue {
                word: self.next - 1,
                offset,
                path_use,
            });
        }
        Ok(())
    }

    /// Takes a program and its words, up to where find would end them: `;`, or `+` after `{}`.
    fn inner_command(&mut self, option: &'a str) -> Result<(), Miss<'a>> {
        let start = self.next;
        let Some(mut previous) = self.take() else {
            return Err(Miss::NoValue(option));
        };

        while let Some(word) = self.take() {
            if word == ";" || (word == "+" && previous == "{}") {
                self.inner.push(start..self.next - 1);
                return Ok(());
            }
            previous = word;
        }
        Err(Miss::NoValue(option))
    }

    /// The item of each operand.
    fn assign_operands(&self) -> Result<Vec<&'a Item>, Miss<'a>> {
        let all = self.template.items.iter();
        let items: Vec<_> = all
            .filter(|item| !self.saw_any(&item.replaced_by))
            .collect();

        let fits = |item: &Item, operand: usize| self.fits(item, self.operands[operand]);
        match operands::assign(&items, self.operands.len(), fits) {
            Ok(assigned) => Ok(assigned),
            Err(Misfit { taken, expected }) => Err(match (self.operands.get(taken), expected) {
                (Some(&at), _) => Miss::Operand(&self.words[at].text, expected),
                (None, Some(item)) => Miss::NoOperand(item),
                (None, None) => Miss::Operand("", None),
            }),
        }
    }

    fn fits(&self, item: &Item, at: usize) -> bool {
        let word = &self.words[at].text;
        let Some(value) = word.strip_prefix(&item.prefix) else {
            return false;
        };

        // Free text or a path must not be a way to pass an option that is not listed.
        let is_among_options = self.options_end.is_none_or(|end| at < end);
        if is_among_options && is_dashed(word) && item.prefix.is_empty() && item.param.is_open() {
            return false;
        }
        item.param.takes(value, self.lists)
    }

    fn into_match(self, items: &[&Item]) -> Match {
        let mut args: Vec<_> = self.words.iter().cloned().map(Arg::new).collect();
        for value in &self.path_values {
            args[value.word].path = Some(value.path_use);
            args[value.word].path_at = value.offset;
        }

        let mut path_operands = Vec::new();
        for (&at, item) in self.operands.iter().zip(items) {
            let arg = &mut args[at];
            if item.name.is_none() && arg.word.text.starts_with('/') {
                arg.path = Some(PathUse::Fixed);
            } else if let Some(path_use) = item.param.path_use() {
                arg.path = Some(path_use);
                arg.path_at = item.prefix.len();
                arg.in_list = item.repeats;
                path_operands.push(at);
            }
        }

        let subcommand = &self.operands[..self.template.subcommands];
        Match {
            args,
            insert_at: subcommand.last().map_or(0, |at| at + 1),
            path_operands,
            selects: self.saw_any(&self.template.selects),
            inner: self.inner,
        }
    }

    fn progress(&self, all_words: usize) -> Progress {
        Progress {
            subcommand_words: self.operands.len().min(self.template.subcommands),
            all_words,
        }
    }

    fn progress_among_operands(&self, miss: &Miss) -> Progress {
        // A word-for-word form has read nothing past the first word that is not its own.
        if let Miss::Operand(word, _) = miss
            && !self.template.parses_options()
        {
            let at = self.words.iter().position(|typed| typed.text == *word);
            return self.progress(at.unwrap_or(0) + 1);
        }

        // Further than any template that stopped at an option.
        self.progress(self.words.len() + 1)
    }

    fn is_in_subcommand(&self) -> bool {
        self.operands.len() < self.template.subcommands
    }

    fn take(&mut self) -> Option<&'a str> {
        let word = self.words.get(self.next)?;
        self.next += 1;
        Some(&word.text)
    }

    fn last_taken(&self) -> &'a str {
        &self.words[self.next - 1].text
    }

    fn saw_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.seen.contains(&name.as_str()))
    }
}

fn unlisted<'a>(word: &'a str, name: &str, options: &'a Options) -> Miss<'a> {
    Miss::Option {
        word,
        name: name.into(),
        options,
    }
}

fn is_dashed(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}
