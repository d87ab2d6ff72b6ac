//! An agent's proposal is compiled in the broker, so any text must load or be explained.
#![no_main]

use std::sync::Arc;

use corvid::policy::{Role, Source, check, describe, form};

libfuzzer_sys::fuzz_target!(|text: &str| match Role::parse("fuzz", Source::new("fuzz", text)) {
    Ok(role) => {
        let role = Arc::new(role);
        let report = check::check(&role);
        assert!(report.errors.len() <= report.examples && form::own(&role).len() < describe::summary(&role).len());
    }
    Err(error) => assert!(error.to_string().starts_with("fuzz:")),
});
