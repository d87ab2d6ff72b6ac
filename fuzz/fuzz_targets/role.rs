//! An agent's proposal is compiled in the broker, so any text must load or be explained.
#![no_main]

use corvid::core::policy::{Role, Source};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = Role::parse("fuzz", Source::new("fuzz", text)) {
        assert!(error.to_string().starts_with("fuzz:"));
    }
});
