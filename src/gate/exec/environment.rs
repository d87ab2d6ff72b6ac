//! A command's environment. Nothing of the gate's own is passed on, since the caller may have
//! chosen some of that.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use crate::core::policy::{OWN_TEMP, PROGRAM_FOLDERS, Run, Step};
use crate::os::Account;

pub type Environment = BTreeMap<String, OsString>;

pub fn build(
    step: &Step,
    run: &Run,
    account: &Account,
    cwd: &Path,
    temp: Option<&Path>,
) -> Environment {
    let mut env = Environment::new();
    env.insert("PATH".into(), PROGRAM_FOLDERS.join(":").into());
    env.insert("HOME".into(), account.home.clone().into());
    env.insert("USER".into(), account.name.clone().into());
    env.insert("LOGNAME".into(), account.name.clone().into());
    env.insert("PWD".into(), cwd.into());
    env.insert("PAGER".into(), "cat".into());
    if let Some(temp) = temp {
        env.insert("TMPDIR".into(), temp.into());
    }

    // The other categories of C.UTF-8 equal C's, and loading them would cost a dozen files at
    // every start.
    if step.prefix.env.iter().all(|(name, _)| name != "LANG") {
        env.insert("LC_CTYPE".into(), "C.UTF-8".into());
    }
    for (name, value) in &step.prefix.env {
        env.insert(name.clone(), value.into());
    }

    // The template's come last, so that the caller cannot undo one.
    for (name, value) in &run.template.env {
        if value != OWN_TEMP {
            env.insert(name.clone(), value.into());
        } else if let Some(temp) = temp {
            env.insert(name.clone(), temp.into());
        }
    }
    env
}
