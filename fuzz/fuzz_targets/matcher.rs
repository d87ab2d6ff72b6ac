//! Whatever the inspect packs accept is a read, and whatever they refuse is explained in three lines.
#![no_main]

use std::sync::{Arc, LazyLock};

use corvid::core::policy::{Class, Role, Source, judge};

static ROLE: LazyLock<Arc<Role>> = LazyLock::new(|| {
    Role::parse("fuzz", Source::new("fuzz", "packs = ['inspect']"))
        .unwrap()
        .into()
});

libfuzzer_sys::fuzz_target!(|line: &str| match judge(&ROLE, line) {
    Ok(permit) => assert_eq!(permit.class(), Class::Read),
    Err(refusal) => assert!(refusal.to_string().lines().count() <= 3),
});
