//! A role's own template as a form with typed fields, and the line that a filled-in one means.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::definition::Role;
use super::items::Item;
use super::lists::Lists;
use super::options::Options;
use super::params::Param;
use super::template::Template;
use crate::core::line::quote_all;
use crate::core::policy::Class;

/// The name of the field that every form is given.
const HOST: &str = "host";

#[derive(Debug, Serialize, Deserialize)]
pub struct Form {
    pub name: String,
    pub about: Option<String>,
    pub run: String,
    pub class: Class,
    parts: Vec<Part>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Part {
    Fixed(String),
    Field(Field),
}

#[derive(Debug, Serialize, Deserialize)]
struct Field {
    name: String,
    prefix: String,
    schema: Value,
    optional: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Required,
    Optional,
}

/// Raw templates are left out, since only their own client can speak to them.
pub fn own(role: &Role) -> Vec<Form> {
    role.own
        .iter()
        .filter(|template| !template.raw)
        .map(|template| Form::of(template, &role.lists))
        .collect()
}

impl Form {
    /// Each field's name and JSON Schema, and whether it may be left out.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value, bool)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(field) => Some((field.name.as_str(), &field.schema, field.optional)),
            Part::Fixed(_) => None,
        })
    }

    /// Each value becomes one quoted word. The line is then judged as any other, so nothing here is
    /// trusted to have checked a value.
    pub fn line(&self, values: &Map<String, Value>) -> Result<String, String> {
        if let Some(unknown) = values.keys().find(|key| !self.has_field(key)) {
            return Err(format!("there is no argument `{unknown}`"));
        }

        let mut words = Vec::new();
        for part in &self.parts {
            match part {
                Part::Fixed(word) => words.push(word.clone()),
                Part::Field(field) => words.extend(field.words(values)?),
            }
        }
        Ok(quote_all(&words))
    }

    fn of(template: &Template, lists: &Lists) -> Form {
        let mut form = Form {
            name: template.name.clone(),
            about: template.about.clone(),
            run: template.run.clone(),
            class: template.class_as_written(),
            parts: Vec::new(),
        };

        if template.sudo {
            form.parts.push(Part::Fixed("sudo".into()));
        }
        form.add_choice("program", &template.programs, Presence::Required);
        if let Some(leading) = &template.leading {
            form.add_options("leading_options", leading, Presence::Optional);
        }

        let (subcommand, operands) = template.items.split_at(template.subcommands);
        for item in subcommand {
            form.add_choice("subcommand", item.choices(), Presence::Required);
        }
        if template.requires.is_empty() {
            form.add_options("options", &template.options, Presence::Optional);
        } else {
            form.add_options("options", &template.options, Presence::Required);
        }
        for item in operands {
            form.add_operand(item, lists);
        }
        form
    }

    fn add_operand(&mut self, item: &Item, lists: &Lists) {
        let presence = if item.optional || !item.replaced_by.is_empty() {
            Presence::Optional
        } else {
            Presence::Required
        };
        let Some(name) = &item.name else {
            self.add_choice("word", item.choices(), presence);
            return;
        };

        let mut schema = schema_of(&item.param, lists);
        if item.repeats {
            schema = json!({"type": "array", "items": schema});
        }
        self.add_field(name, &item.prefix, schema, presence);
    }

    fn add_options(&mut self, name: &str, options: &Options, presence: Presence) {
        if options.entries.is_empty() {
            return;
        }

        let about = format!("One word an item, from: {}", options.entries.join(", "));
        let schema = json!({"type": "array", "items": {"type": "string"}, "description": about});
        self.add_field(name, "", schema, presence);
    }

    fn add_choice(&mut self, name: &str, choices: &[String], presence: Presence) {
        if let [only] = choices
            && presence == Presence::Required
        {
            self.parts.push(Part::Fixed(only.clone()));
            return;
        }

        let schema = json!({"type": "string", "enum": choices});
        self.add_field(name, "", schema, presence);
    }

    fn add_field(&mut self, stem: &str, prefix: &str, schema: Value, presence: Presence) {
        let mut name = stem.to_string();
        let mut number = 1;
        while self.has_field(&name) {
            number += 1;
            name = format!("{stem}_{number}");
        }

        self.parts.push(Part::Field(Field {
            name,
            prefix: prefix.into(),
            schema,
            optional: presence == Presence::Optional,
        }));
    }

    fn has_field(&self, name: &str) -> bool {
        name == HOST || self.fields().any(|(known, ..)| known == name)
    }
}

impl Field {
    fn words(&self, values: &Map<String, Value>) -> Result<Vec<String>, String> {
        match values.get(&self.name).unwrap_or(&Value::Null) {
            Value::Null if self.optional => Ok(Vec::new()),
            Value::Array(items) => items.iter().map(|item| self.word(item)).collect(),
            one => Ok(vec![self.word(one)?]),
        }
    }

    fn word(&self, value: &Value) -> Result<String, String> {
        match value {
            Value::String(text) => Ok(format!("{}{text}", self.prefix)),
            Value::Number(number) => Ok(format!("{}{number}", self.prefix)),
            _ => Err(format!("`{}` needs a string or a number", self.name)),
        }
    }
}

fn schema_of(param: &Param, lists: &Lists) -> Value {
    match param {
        Param::Int { min, max: u64::MAX } => json!({"type": "integer", "minimum": min}),
        Param::Int { min, max } => json!({"type": "integer", "minimum": min, "maximum": max}),
        Param::OneOf(choices) => json!({"type": "string", "enum": choices}),
        Param::Service if !lists.services.is_empty() => {
            json!({"type": "string", "enum": lists.services})
        }
        // A pattern is described and not given, since clients read regular expressions in another
        // dialect.
        other => json!({"type": "string", "description": other.to_string()}),
    }
}
