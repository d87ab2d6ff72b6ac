//! A template's `run`: its programs, and what may stand at each position after them.

use std::sync::Arc;

use super::params::Param;
use super::placeholders::{Placeholders, placeholder_name};

/// These are read before any template is tried, or change the line's own state.
#[rustfmt::skip]
const RESERVED_PROGRAMS: &[&str] = &[
    "cd",
    "sudo",
    "timeout",
];

const OPERATORS: &[&str] = &["|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1"];

pub(super) struct Shape {
    pub sudo: bool,
    pub programs: Vec<String>,
    pub items: Vec<Item>,
}

/// One position after the program's name.
#[derive(Debug)]
pub struct Item {
    /// The placeholder's name. A fixed word has none.
    pub name: Option<String>,
    /// Fixed text before the placeholder, such as `--since=`.
    pub prefix: String,
    pub param: Arc<Param>,
    pub optional: bool,
    pub repeats: bool,
    /// Options that take this operand's place, as grep's `-e` does for its pattern.
    pub replaced_by: Vec<String>,
}

impl Shape {
    pub fn parse(run: &str, placeholders: &mut Placeholders) -> Result<Shape, String> {
        let words = shell_words::split(run).map_err(|error| format!("{error}: add it"))?;
        let sudo = words.first().is_some_and(|word| word == "sudo");
        let command = if sudo { &words[1..] } else { &words[..] };

        let [program, rest @ ..] = command else {
            return Err("there is no program here: write the command, such as \"uptime\"".into());
        };
        if !program.split('|').all(can_be_program) {
            return Err(format!(
                "`{program}` cannot be a template's program: start with a program's name or full \
                 path"
            ));
        }

        let mut items = Vec::new();
        for word in rest {
            items.push(Item::parse(word, placeholders)?);
        }
        Ok(Shape {
            sudo,
            programs: program.split('|').map(String::from).collect(),
            items,
        })
    }
}

fn can_be_program(name: &str) -> bool {
    if name.is_empty() || name.starts_with('-') || name.contains(['{', '[', '=']) {
        return false;
    }
    // A relative path would name whatever the caller's `cd` makes it name.
    if name.contains('/') {
        return name.starts_with('/') && !name.contains("..");
    }
    !RESERVED_PROGRAMS.contains(&name)
}

impl Item {
    /// Reads `word`, `a|b`, `{name}`, `{name}...` or `--option={name}`, each also in `[ ]`.
    fn parse(mut word: &str, placeholders: &mut Placeholders) -> Result<Item, String> {
        if OPERATORS.contains(&word) {
            return Err(format!(
                "a template is one command, so it cannot hold `{word}`: write a template for each \
                 command"
            ));
        }

        let optional = word.starts_with('[') && word.ends_with(']');
        if optional {
            word = &word[1..word.len() - 1];
        }
        let repeats = word.ends_with("}...");
        if repeats {
            word = &word[..word.len() - "...".len()];
        }

        let (prefix, last) = match word.rfind("={") {
            Some(equals) => word.split_at(equals + 1),
            None => ("", word),
        };
        let name = placeholder_name(last);
        let (prefix, param) = match name {
            Some(name) => (prefix, placeholders.use_one(name)),
            None => ("", Arc::new(Param::OneOf(fixed_choices(word)?))),
        };

        Ok(Item {
            name: name.map(String::from),
            prefix: prefix.into(),
            param,
            optional,
            repeats,
            replaced_by: Vec::new(),
        })
    }

    pub(super) fn is_subcommand(&self) -> bool {
        self.name.is_none() && !self.optional && !self.repeats && !self.names_option()
    }

    pub(super) fn names_option(&self) -> bool {
        match self.name {
            Some(_) => self.prefix.starts_with('-'),
            None => self.choices().iter().any(|word| word.starts_with('-')),
        }
    }

    pub fn choices(&self) -> &[String] {
        match &*self.param {
            Param::OneOf(choices) => choices,
            _ => &[],
        }
    }
}

/// The words that a position without a placeholder allows.
fn fixed_choices(word: &str) -> Result<Vec<String>, String> {
    if embeds_placeholder(word) {
        return Err(format!(
            "in `{word}` a placeholder is only part of an argument: write {{name}} or \
             --option={{name}}"
        ));
    }

    // In any other word, a `|` is text that is meant for the program.
    let is_letter = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let is_choice = |name: &str| !name.is_empty() && name.chars().all(is_letter);
    if word.split('|').all(is_choice) {
        return Ok(word.split('|').map(String::from).collect());
    }
    Ok(vec![word.into()])
}

fn embeds_placeholder(word: &str) -> bool {
    // These are the formats of programs such as curl, rpm and dpkg-query.
    if word.contains("%{") || word.contains("${") {
        return false;
    }

    word.match_indices('{').any(|(open, _)| {
        let braced = word[open..].split_inclusive('}').next();
        braced.and_then(placeholder_name).is_some()
    })
}
