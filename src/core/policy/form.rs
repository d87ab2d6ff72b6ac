//! A role's own template as a form with typed fields, and the line that a filled-in form stands for.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::param::Param;
use super::{Class, Role, Template};
use crate::core::line::quote_all;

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
    Field {
        name: String,
        prefix: String,
        schema: Value,
        optional: bool,
    },
}

/// Raw templates are left out, since only their own client can speak to them.
pub fn own(role: &Role) -> Vec<Form> {
    role.own
        .iter()
        .filter(|template| !template.raw)
        .map(|template| Form::of(template, role))
        .collect()
}

impl Form {
    fn of(template: &Template, role: &Role) -> Form {
        let mut form = Form {
            name: template.name.clone(),
            about: template.about.clone(),
            run: template.run.clone(),
            class: if template.sudo {
                Class::Admin
            } else {
                template.class
            },
            parts: Vec::from_iter(template.sudo.then(|| Part::Fixed("sudo".into()))),
        };
        form.choice("program", &template.programs, false);
        let options = |form: &mut Form, name, entries: &[String], optional| {
            let about = format!("One word an item, from: {}", entries.join(", "));
            if !entries.is_empty() {
                form.field(
                    name,
                    "",
                    json!({"type": "array", "items": {"type": "string"}, "description": about}),
                    optional,
                );
            }
        };
        template
            .leading
            .iter()
            .for_each(|leading| options(&mut form, "leading_options", &leading.entries, true));
        let (subcommand, operands) = template.items.split_at(template.subcommands);
        subcommand
            .iter()
            .for_each(|item| form.choice("subcommand", item.choices(), false));
        options(
            &mut form,
            "options",
            &template.options.entries,
            template.requires.is_empty(),
        );
        for item in operands {
            let Some(name) = &item.name else {
                form.choice("word", item.choices(), item.optional);
                continue;
            };
            let one = schema(&item.param, role);
            let schema = if item.repeats {
                json!({"type": "array", "items": one})
            } else {
                one
            };
            form.field(
                name,
                &item.prefix,
                schema,
                item.optional || !item.replaced_by.is_empty(),
            );
        }
        form
    }

    fn choice(&mut self, name: &str, choices: &[String], optional: bool) {
        match choices {
            [only] if !optional => self.parts.push(Part::Fixed(only.clone())),
            _ => self.field(
                name,
                "",
                json!({"type": "string", "enum": choices}),
                optional,
            ),
        }
    }

    /// `host` is the name of the field that every form is given.
    fn field(&mut self, stem: &str, prefix: &str, schema: Value, optional: bool) {
        let mut names = [stem.to_string()]
            .into_iter()
            .chain((2..).map(|number| format!("{stem}_{number}")));
        let name = names
            .find(|name| name != "host" && self.fields().all(|(known, ..)| known != name))
            .unwrap_or_default();
        self.parts.push(Part::Field {
            name,
            prefix: prefix.into(),
            schema,
            optional,
        });
    }

    /// Each field's name and JSON Schema, and whether it may be left out.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value, bool)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field {
                name,
                schema,
                optional,
                ..
            } => Some((name.as_str(), schema, *optional)),
            Part::Fixed(_) => None,
        })
    }

    /// Each value becomes one quoted word. The line is then judged as any other.
    pub fn line(&self, values: &Map<String, Value>) -> Result<String, String> {
        if let Some(unknown) = values
            .keys()
            .find(|key| *key != "host" && self.fields().all(|(name, ..)| name != *key))
        {
            return Err(format!("there is no argument `{unknown}`"));
        }
        let mut words = Vec::new();
        for part in &self.parts {
            let (name, prefix, given) = match part {
                Part::Fixed(word) => {
                    words.push(word.clone());
                    continue;
                }
                Part::Field {
                    name,
                    prefix,
                    optional,
                    ..
                } => match values.get(name).unwrap_or(&Value::Null) {
                    Value::Null if *optional => continue,
                    Value::Array(items) => (name, prefix, &items[..]),
                    one => (name, prefix, std::slice::from_ref(one)),
                },
            };
            for value in given {
                words.push(match value {
                    Value::String(text) => format!("{prefix}{text}"),
                    Value::Number(number) => format!("{prefix}{number}"),
                    _ => return Err(format!("`{name}` needs a string or a number")),
                });
            }
        }
        Ok(quote_all(&words))
    }
}

fn schema(param: &Param, role: &Role) -> Value {
    match param {
        Param::Int { min, max: u64::MAX } => json!({"type": "integer", "minimum": min}),
        Param::Int { min, max } => json!({"type": "integer", "minimum": min, "maximum": max}),
        Param::OneOf(choices) => json!({"type": "string", "enum": choices}),
        Param::Service if !role.services.is_empty() => {
            json!({"type": "string", "enum": role.services})
        }
        // A pattern is described and not given, since clients read regular expressions in another dialect.
        other => json!({"type": "string", "description": other.to_string()}),
    }
}
