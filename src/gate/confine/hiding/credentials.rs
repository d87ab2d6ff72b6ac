//! Reading a credential that a template names, for the command's environment. It is never logged,
//! and never sent.

use std::io::{self, Read};
use std::path::Path;

use super::content::MAX_VIEW;
use crate::core::line::Refusal;
use crate::core::policy::{Credential, in_home};
use crate::gate::paths::{Located, locate, open_for_reading};

/// It is read with the rights that this thread has, which are the command's.
pub fn read(variable: &str, credential: &Credential, home: &Path) -> Result<Vec<u8>, Refusal> {
    let Credential { file, key } = credential;
    let refuse = |reason: String| {
        let reason = format!("the command's credential cannot be had: {reason}");
        Refusal::new(variable, reason).hint("an operator can put it there, for the account to read")
    };

    let text = text_of(&in_home(home, file)).map_err(|error| refuse(format!("{file}: {error}")))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let value = match key {
        Some(key) => text.lines().rev().find_map(|line| value_in(line, key)),
        None => text.lines().next(),
    };

    match value {
        Some(value) if !value.is_empty() && !value.contains('\0') => Ok(value.into()),
        _ => {
            let wanted = key.as_deref().unwrap_or("first line");
            Err(refuse(format!("{file} has no {wanted}")))
        }
    }
}

fn text_of(path: &Path) -> io::Result<String> {
    let Located {
        file: Some(file),
        real: Some(real),
    } = locate(None, path)
    else {
        // Looking again says why it is not there.
        path.metadata()?;
        return Err(io::ErrorKind::NotFound.into());
    };

    let mut text = String::new();
    open_for_reading(&file, &real)?
        .take(MAX_VIEW as u64)
        .read_to_string(&mut text)?;
    Ok(text)
}

/// `KEY value`, `KEY=value` or `KEY: value`, with or without quotes.
fn value_in<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let line = line.trim();
    let rest = line
        .strip_prefix("export ")
        .unwrap_or(line)
        .strip_prefix(key)?;
    if !rest.starts_with([' ', '\t', '=', ':']) {
        return None;
    }

    let rest = rest.trim_start();
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    let unquoted = ['"', '\'']
        .iter()
        .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(value))
}
