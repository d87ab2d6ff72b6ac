use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::echo::echo;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn echo_prints_what_bash_prints(
        words in prop::collection::vec(r"-[neE]{0,2}|(\\[abcefntx0q\\]|[0-9a ]){0,4}", 0..4),
    ) {
        let words: Vec<_> = words.into_iter().map(String::into_bytes).collect();

        let mut bash = Command::new("/bin/bash");
        bash.args(["-c", "echo \"$@\"", "bash"]);
        bash.args(words.iter().map(|word| std::ffi::OsStr::from_bytes(word)));

        prop_assert_eq!(echo(&words), bash.output().unwrap().stdout);
    }
}
