//! The tools as a client lists them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::fixed::{Effect, TOOLS, Tool};
use crate::client::broker;
use crate::core::policy::Class;
use crate::core::wire::Ending;
use crate::core::wire::agent::{Ask, OwnTemplate};
use crate::core::wire::audit::hash;

/// Cursor warns past 80 tools of all its servers together. The rest can still be run as lines.
const MAX_LISTED: usize = 60;
/// Claude Code and Codex put `mcp__corvid-ssh__` before a name, and their models take 64
/// characters. Cursor takes 60, with the server's name.
const MAX_NAME: usize = 64 - "mcp__corvid-ssh__".len();
/// A longer list of hosts is left to `list_hosts`.
const MAX_CHOICES: usize = 30;

/// The roles' own templates, by the names of their tools.
pub type OfRoles = BTreeMap<String, OwnTemplate>;

struct Field<'a> {
    name: &'a str,
    schema: Value,
    is_optional: bool,
}

pub fn list(of_roles: &OfRoles) -> Value {
    let own = of_roles
        .iter()
        .map(|(name, template)| describe_template(name, template));
    fixed().chain(own).take(MAX_LISTED).collect()
}

pub fn is_fixed(name: &str) -> bool {
    TOOLS.iter().any(|tool| tool.name == name)
}

pub fn of_roles() -> Result<OfRoles, Ending> {
    let [stdout, _] = broker::look(Ask::Templates)?.streams;
    let templates: Vec<OwnTemplate> =
        serde_json::from_slice(&stdout).map_err(Ending::not_started)?;

    let named = templates
        .into_iter()
        .map(|template| (name_of(&template.role, &template.form.name), template));
    Ok(named.collect())
}

/// `ROLE__TEMPLATE`. Where that could be another's name, or is not valid, it ends in a hash of
/// both.
fn name_of(role: &str, template: &str) -> String {
    let name = format!("{role}__{template}");
    if name.len() <= MAX_NAME && !role.contains('.') && name.find("__") == name.rfind("__") {
        return name;
    }

    let start: String = name.replace('.', "-").chars().take(MAX_NAME - 10).collect();
    let digest = hash(format!("{role}/{template}").as_bytes());
    format!("{start}__{}", &digest[..8])
}

fn fixed() -> impl Iterator<Item = Value> {
    TOOLS.iter().map(describe_fixed)
}

fn describe_fixed(tool: &Tool) -> Value {
    let fields = tool.arguments.iter().map(|argument| Field {
        name: argument.name,
        schema: json!({"type": argument.kind}),
        is_optional: argument.is_optional,
    });
    describe(tool.name, tool.about, tool.effect, fields.collect())
}

fn describe_template(name: &str, template: &OwnTemplate) -> Value {
    let OwnTemplate { role, hosts, form } = template;

    let mut about = format!(
        "`{}` ({}), on a host with the role {role}.",
        form.run, form.class
    );
    if let Some(purpose) = &form.about {
        about = format!("{purpose}: {about}");
    }

    let mut host = json!({"type": "string"});
    if hosts.len() <= MAX_CHOICES {
        host["enum"] = json!(hosts);
    }
    let mut fields = vec![Field {
        name: "host",
        schema: host,
        is_optional: false,
    }];
    for (name, schema, is_optional) in form.fields() {
        fields.push(Field {
            name,
            schema: schema.clone(),
            is_optional,
        });
    }

    let effect = if form.class == Class::Read {
        Effect::Reads
    } else {
        Effect::Changes
    };
    describe(name, &about, effect, fields)
}

fn describe(name: &str, about: &str, effect: Effect, fields: Vec<Field>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for field in fields {
        properties.insert(field.name.into(), field.schema);
        if !field.is_optional {
            required.push(field.name);
        }
    }

    let changes = effect == Effect::Changes;
    json!({
        "name": name,
        "description": about,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {
            "readOnlyHint": matches!(effect, Effect::Looks | Effect::Reads),
            "destructiveHint": changes,
            "idempotentHint": !changes,
            "openWorldHint": matches!(effect, Effect::Reads | Effect::Changes),
        },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::calls::Call;
    use super::*;

    #[test]
    fn names_are_valid_and_never_shared() {
        let long = "r".repeat(64);
        let pairs = [
            ("a.b", "c"),
            ("a-b", "c"),
            ("a__b", "c"),
            ("a", "b__c"),
            ("a_", "b"),
            ("a", "_b"),
            (&long, "x"),
            (&long, "y"),
        ];
        let names: BTreeSet<_> = pairs
            .iter()
            .map(|(role, template)| name_of(role, template))
            .collect();
        assert_eq!(names.len(), pairs.len());
        for name in names {
            assert!(
                name.len() <= 47
                    && name
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
                "{name}"
            );
        }
    }

    #[test]
    fn each_fixed_tool_takes_just_the_arguments_that_its_schema_has() {
        for tool in fixed() {
            let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
            let sample = |schema: &Value| match schema["type"].as_str().unwrap() {
                "boolean" => json!(true),
                "integer" => json!(1),
                "object" => json!({}),
                _ => json!("0123456789abcdef"),
            };
            let all: Map<_, _> = schema["properties"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, schema)| (key.clone(), sample(schema)))
                .collect();
            assert!(Call::parse(name, all.clone()).is_ok(), "{name}");
            for key in all.keys() {
                let mut fewer = all.clone();
                fewer.remove(key);
                assert_eq!(
                    Call::parse(name, fewer).is_err(),
                    schema["required"].as_array().unwrap().contains(&json!(key)),
                    "{name} {key}"
                );
            }
        }
    }
}
