//! The packs against their real programs: the same line must give the same answer under the gate as
//! over plain ssh.

use corvid::core::policy::judge;

use crate::lab::*;

/// These lines range wider than the samples, and many need a shell. The share that is accepted must
/// not fall.
#[test]
fn lines_from_other_incidents_stay_accepted() {
    let role = parse_role(INSPECT);
    let lines = lines_of(include_str!("../cases/incidents.jsonl"));
    let accepted = lines
        .iter()
        .filter(|line| judge(&role, line).is_ok())
        .count();
    assert!(accepted >= 300, "{accepted} of {}", lines.len());
}

#[test]
fn ordinary_lines_are_accepted_and_match_plain_ssh() {
    lab(|| {
        serve_fixtures(INSPECT);

        let role = parse_role(INSPECT);
        let lines = lines_of(include_str!("../cases/ordinary.jsonl"));
        let (accepted, refused): (Vec<_>, Vec<_>) =
            lines.iter().partition(|line| judge(&role, line).is_ok());
        assert_same_as_plain_ssh(accepted.iter().map(|line| line.as_str()));
        assert!(accepted.len() * 100 >= lines.len() * 95, "{refused:#?}");

        for line in refused {
            let refusal = call(line).fails(126, "refused").stderr;
            assert_eq!(refusal.lines().count(), 3, "{refusal}");
            assert!(!refusal.contains("--list HOST"), "{refusal}");
        }
    });
}
