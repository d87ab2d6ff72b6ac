//! The options of ssh that would make a call more than one command on one host.
//!
//! The broker could honour none of them. They are refused so that no caller believes that it did.

use crate::core::line::Refusal;
use crate::core::wire::Ending;

pub const FORWARDING: &str = "nothing is forwarded through corvid-ssh";
const LOCAL_PROGRAM: &str = "it would run or load a local program";
const ROUTE: &str = "the operator decides where a host is and how it is reached";
const SESSION: &str = "corvid-ssh runs one command, in the foreground";

#[rustfmt::skip]
const LETTERS: &[(char, &str)] = &[
    ('A', FORWARDING),
    ('D', FORWARDING),
    ('K', FORWARDING),
    ('L', FORWARDING),
    ('R', FORWARDING),
    ('W', FORWARDING),
    ('X', FORWARDING),
    ('Y', FORWARDING),
    ('w', FORWARDING),
    ('I', LOCAL_PROGRAM),
    ('J', ROUTE),
    ('N', SESSION),
    ('O', SESSION),
    ('Q', SESSION),
    ('f', SESSION),
];

/// `-o` settings that are refused unless they switch the thing off.
#[rustfmt::skip]
const SETTINGS: &[(&str, &str)] = &[
    ("localforward", FORWARDING),
    ("remoteforward", FORWARDING),
    ("dynamicforward", FORWARDING),
    ("tunnel", FORWARDING),
    ("forwardagent", FORWARDING),
    ("forwardx11", FORWARDING),
    ("forwardx11trusted", FORWARDING),
    ("gssapidelegatecredentials", FORWARDING),
    ("proxycommand", LOCAL_PROGRAM),
    ("localcommand", LOCAL_PROGRAM),
    ("permitlocalcommand", LOCAL_PROGRAM),
    ("knownhostscommand", LOCAL_PROGRAM),
    ("pkcs11provider", LOCAL_PROGRAM),
    ("securitykeyprovider", LOCAL_PROGRAM),
    ("proxyjump", ROUTE),
    ("hostname", ROUTE),
    ("remotecommand", SESSION),
    ("forkafterauthentication", SESSION),
];

pub fn check_letter(letter: char) -> Result<(), Ending> {
    match LETTERS.iter().find(|(known, _)| *known == letter) {
        Some((_, reason)) => Err(refusal(&format!("-{letter}"), reason)),
        None => Ok(()),
    }
}

pub fn check_setting(key: &str, value: &str) -> Result<(), Ending> {
    if key.eq_ignore_ascii_case("sessiontype") && value != "default" {
        return Err(refusal(key, SESSION));
    }

    for (name, reason) in SETTINGS {
        if key.eq_ignore_ascii_case(name) && is_on(value) {
            return Err(refusal(key, reason));
        }
    }
    Ok(())
}

pub fn is_on(value: &str) -> bool {
    !["no", "none", "false"]
        .iter()
        .any(|off| value.eq_ignore_ascii_case(off))
}

fn refusal(option: &str, reason: &str) -> Ending {
    Refusal::new(option, reason)
        .hint("corvid-ssh HOST COMMAND, without this option")
        .into()
}
