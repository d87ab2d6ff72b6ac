use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn cut_in_pieces(text: &str, mut part: Part, size: usize) -> String {
    let mut got = Vec::new();
    for piece in text
        .as_bytes()
        .get(part.offset() as usize..)
        .unwrap_or_default()
        .chunks(size)
    {
        let (wanted, more) = part.cut(piece);
        got.extend(wanted);
        if !more {
            break;
        }
    }
    String::from_utf8(got).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_part_is_the_same_wherever_the_pieces_break(
        text in "[ab\n]{0,40}",
        first in 1usize..12,
        more in 0usize..8,
        size in 1usize..9,
    ) {
        let from = first as u64;
        let to = (first + more) as u64;

        let lines: String = text.split_inclusive('\n').skip(first - 1).take(more + 1).collect();
        prop_assert_eq!(cut_in_pieces(&text, Part::Lines(from, to), size), lines);

        let bytes: String = text.chars().skip(first).take(more + 1).collect();
        prop_assert_eq!(cut_in_pieces(&text, Part::Bytes(from, to), size), bytes);
    }

    #[test]
    fn an_operation_reads_back_from_its_line(
        path in "[^\\x00]{1,9}",
        mode in prop::option::of(0u32..0o1000),
        pick in 0usize..4,
    ) {
        let put = |replaces| Verb::Put { mode, modified: mode, replaces };
        let verbs = [
            Verb::Get(Part::Lines(2, u64::MAX)),
            Verb::Probe { overwrite: true, mode },
            put(Replaces::Nothing),
            put(Replaces::Only("ab".into())),
        ];
        let op = FileOp::new(verbs[pick].clone(), &path);

        let script = crate::core::line::parse(&op.to_string()).unwrap();
        let words = script.commands().flat_map(|command| &command.words[1..]);
        let texts: Vec<_> = words.map(|word| word.text.as_str()).collect();
        prop_assert_eq!(FileOp::parse(&texts), Some(op));
    }
}
