//! The JSON Schema of a role file, for editors. It is derived from the types that parse one.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::spec::RoleSpec;

pub fn role_schema() -> Value {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(fit_to_toml));
    settings.inline_subschemas = true;

    let generator = settings.into_generator();
    generator.into_root_schema_for::<RoleSpec>().to_value()
}

/// TOML has no null, and an editor does not know Rust's kinds of number.
fn fit_to_toml(schema: &mut Schema) {
    schema.remove("format");

    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, last] = &types[..]
        && last == "null"
    {
        let only = only.clone();
        schema.insert("type".into(), only);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::core::policy::role::params::Param;
    use crate::core::policy::{Role, Source, parse_duration, parse_size};

    #[test]
    fn the_defaults_are_those_of_an_empty_role() {
        let limits = Role::parse("x", Source::new("x", "")).unwrap().limits;
        let schema = role_schema();
        let default = |key: &str| &schema["properties"][key]["default"];
        let text = |key| default(key).as_str().unwrap();

        assert_eq!(parse_duration(text("timeout")), Ok(limits.timeout));
        assert_eq!(parse_size(text("max_output")), Ok(limits.output));
        assert_eq!(parse_size(text("max_memory")), Ok(limits.memory));
        assert_eq!(parse_size(text("max_temp")), Ok(limits.temp));
        assert_eq!(*default("max_processes"), limits.processes);
    }

    #[test]
    fn a_template_is_closed_and_lists_its_choices() {
        let schema = role_schema();
        assert!(!schema.to_string().contains("null"));

        let template = &schema["properties"]["commands"]["additionalProperties"];
        assert_eq!(template["additionalProperties"], false);
        assert_eq!(template["required"], json!(["run", "class"]));

        let keys = &template["properties"];
        assert_eq!(keys["confine"]["enum"], json!(["full", "seccomp", "none"]));

        let types = &keys["params"]["additionalProperties"]["anyOf"][0]["enum"];
        for name in types.as_array().unwrap() {
            assert!(Param::named(name.as_str().unwrap()).is_some(), "{name}");
        }
    }
}
