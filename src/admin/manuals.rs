//! Man pages and shell completions, made from what each program says of itself.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::{env, fs, process};

use clap::{Arg, ArgAction, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::roff::{Roff, roman};

use super::cli::Cli;
use super::error::Error;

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
pub fn write(share: &Path) -> Result<(), Error> {
    let man = share.join("man/man1");
    fs::create_dir_all(&man)?;
    clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), &man)?;
    write_completions(Cli::command(), share)?;

    for (name, about) in OTHERS {
        let help = help_of(name)?;
        fs::write(man.join(format!("{name}.1")), man_page(name, about, &help))?;
        write_completions(command_from_help(name, help), share)?;
    }
    Ok(())
}

fn help_of(name: &str) -> Result<String, Error> {
    let program = env::current_exe()?.with_file_name(name);
    let output = process::Command::new(program).arg("--help").output()?;
    Ok(String::from_utf8(output.stdout)?)
}

fn man_page(name: &str, about: &str, help: &str) -> String {
    const SEE_ALSO: &str = "corvid-admin(1), and the manual in /usr/share/doc/corvid-ssh";

    let mut page = Roff::new();
    page.control("TH", [name, "1"]);
    page.control("SH", ["NAME"]);
    page.text([roman(format!("{name} - {about}"))]);

    page.control("SH", ["DESCRIPTION"]);
    page.control("nf", []);
    page.text([roman(help)]);
    page.control("fi", []);

    page.control("SH", ["SEE ALSO"]);
    page.text([roman(SEE_ALSO)]);
    page.render()
}

/// A command with each long option that `help` mentions.
fn command_from_help(name: &'static str, help: String) -> Command {
    // clap takes only names that last as long as the program.
    let help = help.leak();
    let options: BTreeSet<_> = help
        .split(|c: char| !c.is_ascii_lowercase() && c != '-')
        .filter_map(|word| word.strip_prefix("--"))
        .filter(|&option| option != "help")
        .collect();

    let mut command = Command::new(name);
    for option in options {
        command = command.arg(Arg::new(option).long(option).action(ArgAction::SetTrue));
    }
    command
}

fn write_completions(mut command: Command, share: &Path) -> Result<(), Error> {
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
        clap_complete::generate(shell, &mut command, &name, &mut File::create(path)?);
    }
    Ok(())
}
