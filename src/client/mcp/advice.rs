//! The broker's advice, in the names of tools.

use crate::core::wire::CallId;

const ADVICE: &str = "\n  try: ";

/// What the command line calls a thing, and what a tool's caller knows it as.
const NAMES: [(&str, &str); 8] = [
    ("--read with --lines or --bytes", "read_file with lines"),
    ("corvid-ssh --list HOST", "describe_host"),
    ("corvid-ssh --propose", "propose"),
    ("and --propose", "and propose"),
    ("corvid-ssh --edit", "edit_file"),
    ("and --write", "and write_file"),
    ("--overwrite, or", "overwrite: true, or"),
    ("it, or --count", "it, or count"),
];

/// The first line of a refusal is the caller's own word, and stays.
pub fn for_tools(mut message: String, id: Option<CallId>) -> String {
    if let Some(id) = id {
        message = message.replace(&format!("corvid-ssh --result {id}"), "the tool `result`");
    }
    let Some((before, advice)) = message.split_once(ADVICE) else {
        return message.replace("corvid-ssh --list", "list_hosts");
    };

    let mut advice = advice.to_string();
    for (option, tool) in NAMES {
        advice = advice.replace(option, tool);
    }
    format!("{before}{ADVICE}{advice}")
}
