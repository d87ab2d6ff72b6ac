//! A line is refused in three lines, or its words survive being quoted and parsed again.
#![no_main]

use corvid::core::line::{parse, quote_all};

libfuzzer_sys::fuzz_target!(|line: &str| match parse(line) {
    Err(refusal) => assert!(refusal.to_string().lines().count() <= 3),
    Ok(script) => {
        for command in script.commands() {
            let words: Vec<_> = ["program"]
                .into_iter()
                .chain(command.words.iter().map(|word| &*word.text))
                .collect();
            match parse(&quote_all(&words)) {
                Ok(again) => assert!(
                    again
                        .commands()
                        .flat_map(|again| &again.words)
                        .map(|word| &*word.text)
                        .eq(words)
                ),
                Err(refusal) => assert!(refusal.reason.contains("32768"), "{refusal}"),
            }
        }
    }
});
