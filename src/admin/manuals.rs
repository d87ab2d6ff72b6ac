//! Man pages and shell completions, made from what each program says of itself.

use std::path::Path;
use std::{env, fs, process};

use clap::{Arg, ArgAction, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::roff::{Roff, roman};

use super::cli::Cli;
use crate::core::wire::operator::Failure;

/// The programs that read their own arguments, so that their definition is their `--help`.
const OTHERS: [(&str, &str); 3] = [
    (
        "corvid-ssh",
        "run allow-listed commands on a server, in place of ssh",
    ),
    (
        "corvid-gate",
        "the forced command that judges, confines and logs each call",
    ),
    ("corvid-broker", "the key holder of corvid-ssh"),
];

/// Writes under `share`, as a package lays that folder out.
pub fn write(share: &Path) -> Result<(), Failure> {
    let man = share.join("man/man1");
    fs::create_dir_all(&man)?;
    clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), &man)?;
    complete(Cli::command(), share)?;
    for (name, about) in OTHERS {
        let help = String::from_utf8(
            process::Command::new(env::current_exe()?.with_file_name(name))
                .arg("--help")
                .output()?
                .stdout,
        )?;
        let mut page = Roff::new();
        page.control("TH", [name, "1"])
            .control("SH", ["NAME"])
            .text([roman(format!("{name} - {about}"))]);
        page.control("SH", ["DESCRIPTION"])
            .control("nf", [])
            .text([roman(&help)])
            .control("fi", []);
        page.control("SH", ["SEE ALSO"]).text([roman(
            "corvid-admin(1), and the manual in /usr/share/doc/corvid-ssh",
        )]);
        fs::write(man.join(format!("{name}.1")), page.render())?;
        let words = help
            .leak()
            .split(|c: char| !c.is_ascii_lowercase() && c != '-');
        let options: std::collections::BTreeSet<_> = words
            .filter_map(|word| word.strip_prefix("--"))
            .filter(|name| *name != "help")
            .collect();
        let options = options
            .into_iter()
            .map(|name| Arg::new(name).long(name).action(ArgAction::SetTrue));
        complete(Command::new(name).args(options), share)?;
    }
    Ok(())
}

fn complete(mut command: Command, share: &Path) -> Result<(), Failure> {
    let name = command.get_name().to_string();
    let files = [
        (Shell::Bash, format!("bash-completion/completions/{name}")),
        (Shell::Zsh, format!("zsh/vendor-completions/_{name}")),
        (
            Shell::Fish,
            format!("fish/vendor_completions.d/{name}.fish"),
        ),
    ];
    for (shell, file) in files {
        let path = share.join(file);
        fs::create_dir_all(path.with_file_name(""))?;
        clap_complete::generate(shell, &mut command, &name, &mut fs::File::create(path)?);
    }
    Ok(())
}
