//! Changing a TOML document as a careful person would: every comment stays beside what it was
//! written about.
//!
//! toml_edit keeps a comment with whatever follows it, even one at the end of the line before.

use toml_edit::{Array, Decor, DocumentMut, Item, RawString, Table, TableLike, Value};

/// The table `[section]`, made if it is missing.
pub fn section<'d>(
    document: &'d mut DocumentMut,
    name: &str,
) -> Result<&'d mut dyn TableLike, String> {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let item = document.entry(name).or_insert(Item::Table(implicit));
    item.as_table_like_mut()
        .ok_or_else(|| format!("`{name}` is not a table"))
}

/// The table `[section.name]`, if there is one.
pub fn member<'d>(
    document: &'d mut DocumentMut,
    section: &str,
    name: &str,
) -> Option<&'d mut dyn TableLike> {
    document
        .get_mut(section)?
        .as_table_like_mut()?
        .get_mut(name)?
        .as_table_like_mut()
}

pub fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => {
            table.insert(key, Item::Value(value));
        }
    }
}

/// Removes a key. The comments above it stay.
pub fn unset(table: &mut dyn TableLike, key: &str) {
    let Some(found) = table.key(key) else { return };
    let above = prefix(found.leaf_decor());
    let keys = keys_of_values(table);
    table.remove(key);

    if !above.contains('#') {
        return;
    }
    let Some(at) = keys.iter().position(|name| name == key) else {
        return;
    };

    if let Some(next) = keys.get(at + 1)
        && let Some(mut next) = table.key_mut(next)
    {
        let own = prefix(next.leaf_decor());
        next.leaf_decor_mut().set_prefix(above + &own);
        return;
    }

    if let Some(previous) = keys[..at].last()
        && let Some(Item::Value(previous)) = table.get_mut(previous)
    {
        let own = text(previous.decor().suffix());
        previous
            .decor_mut()
            .set_suffix(format!("{own}\n{}", above.trim_end()));
    }
}

fn keys_of_values(table: &dyn TableLike) -> Vec<String> {
    let values = table.iter().filter(|(_, item)| item.is_value());
    values.map(|(name, _)| name.to_string()).collect()
}

/// Removes `[section.name]`. The comments above it stay, but for a block that touches it and names
/// it.
pub fn remove_member(
    document: &mut DocumentMut,
    section_name: &str,
    name: &str,
) -> Result<(), String> {
    let members = section(document, section_name)?;
    let Some(table) = members.get(name).and_then(Item::as_table) else {
        unset(members, name);
        return Ok(());
    };

    let position = table.position();
    let mut above = prefix(table.decor());
    members.remove(name);

    let touching = above.rfind("\n\n").map_or(0, |at| at + 2);
    if above[touching..]
        .to_lowercase()
        .contains(&name.to_lowercase())
    {
        above.truncate(touching);
    }
    if above.contains('#') {
        keep_comments(document, position, &above)?;
    }
    Ok(())
}

/// Puts `comments` above the first header after `position`, or else at the document's end.
fn keep_comments(
    document: &mut DocumentMut,
    position: Option<isize>,
    comments: &str,
) -> Result<(), String> {
    // A blank line keeps them from being read as the next entry's own.
    let joined = |own: String| format!("{}\n\n{}", comments.trim_end(), own.trim_start());

    let mut headers = Vec::new();
    collect_headers(document.as_table(), &mut headers);
    headers.retain(|(at, _)| *at > position);
    let Some((_, keys)) = headers.into_iter().min_by_key(|(at, _)| *at) else {
        let own = text(Some(document.trailing()));
        document.set_trailing(joined(own).trim_end().to_string() + "\n");
        return Ok(());
    };

    let mut table = document.as_table_mut();
    for key in keys {
        table = table[&key].as_table_mut().ok_or("a table has gone")?;
    }
    let own = prefix(table.decor());
    table.decor_mut().set_prefix(joined(own));
    Ok(())
}

/// The position and the keys of each `[header]` under `table`.
fn collect_headers(table: &Table, headers: &mut Vec<(Option<isize>, Vec<String>)>) {
    for (key, item) in table {
        let Some(inner) = item.as_table() else {
            continue;
        };

        let first = headers.len();
        if !inner.is_implicit() && !inner.is_dotted() {
            headers.push((inner.position(), Vec::new()));
        }
        collect_headers(inner, headers);
        for (_, keys) in &mut headers[first..] {
            keys.insert(0, key.into());
        }
    }
}

/// Makes the list hold these, and touches only the entries that differ.
pub fn set_list(table: &mut dyn TableLike, key: &str, entries: &[String]) {
    if let Some(list) = list_at(table, key) {
        retain(list, |known| entries.iter().any(|entry| entry == known));
    }
    for entry in entries {
        add_to_list(table, key, entry);
    }
}

pub fn add_to_list(table: &mut dyn TableLike, key: &str, entry: &str) {
    let Some(list) = list_at(table, key) else {
        return;
    };
    if list.iter().any(|known| known.as_str() == Some(entry)) {
        return;
    }

    let last = list.len().checked_sub(1);
    let mut tail = text(Some(list.trailing()));
    if let Some(last) = last {
        tail.insert_str(0, &text(decor_at(list, last).suffix()));
    }
    let Some((comments, closing)) = tail.rsplit_once('\n') else {
        list.push(entry);
        return;
    };

    let mut indent = String::from("  ");
    if let Some(last) = last {
        let decor = decor_at(list, last);
        decor.set_suffix("");
        if let Some((_, own)) = prefix(decor).rsplit_once('\n') {
            indent = own.into();
        }
    }
    list.push_formatted(Value::from(entry).decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing(format!("\n{closing}"));
    list.set_trailing_comma(true);
}

pub fn remove_from_list(table: &mut dyn TableLike, key: &str, entry: &str) {
    if let Some(list) = table.get_mut(key).and_then(Item::as_array_mut) {
        retain(list, |known| !known.eq_ignore_ascii_case(entry));
    }
}

/// The list is made if the key is missing. None if the key holds something else.
fn list_at<'t>(table: &'t mut dyn TableLike, key: &str) -> Option<&'t mut Array> {
    if !table.contains_key(key) {
        table.insert(key, Item::Value(Array::new().into()));
    }
    table.get_mut(key)?.as_array_mut()
}

/// An entry that has a line to itself takes the comment on that line with it.
fn retain(list: &mut Array, keeps: impl Fn(&str) -> bool) {
    for at in (0..list.len()).rev() {
        if list.get(at).and_then(Value::as_str).is_none_or(&keeps) {
            continue;
        }

        let removed = list.remove(at);
        let is_last = at == list.len();
        let before = prefix(removed.decor());
        let following = if is_last {
            text(Some(list.trailing()))
        } else {
            prefix(decor_at(list, at))
        };
        let after = text(removed.decor().suffix()) + &following;

        let between = match (before.rsplit_once('\n'), after.split_once('\n')) {
            (Some((above, _)), Some((_, below))) => format!("{above}\n{below}"),
            (Some(_), None) => before,
            (None, None) if !is_last => before,
            (None, _) => after,
        };
        if is_last {
            list.set_trailing(between);
        } else {
            decor_at(list, at).set_prefix(between);
        }
    }
}

fn decor_at(list: &mut Array, at: usize) -> &mut Decor {
    list.get_mut(at)
        .expect("the index is inside the list")
        .decor_mut()
}

fn prefix(decor: &Decor) -> String {
    text(decor.prefix())
}

fn text(raw: Option<&RawString>) -> String {
    raw.and_then(RawString::as_str).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = r#"# Production

# a is the old one
[hosts.a]
tags = [
  # by place
  "eu", # Frankfurt
  "old", # going
  "web" # nginx
]
# shown to agents
label = "A"

# Staging
[hosts.b]
port = 22
"#;

    fn edited(edit: impl Fn(&mut DocumentMut)) -> String {
        let mut document = BEFORE.parse().unwrap();
        edit(&mut document);
        document.to_string()
    }

    #[test]
    fn every_other_comment_stays_where_it_was() {
        let tags = ["eu", "web", "new"].map(String::from);
        assert_eq!(
            edited(|document| set_list(member(document, "hosts", "a").unwrap(), "tags", &tags)),
            BEFORE.replace(
                "  \"old\", # going\n  \"web\" # nginx\n",
                "  \"web\", # nginx\n  \"new\",\n"
            )
        );
        assert_eq!(
            edited(|document| unset(member(document, "hosts", "a").unwrap(), "label")),
            BEFORE.replace("label = \"A\"\n", "")
        );
        assert_eq!(
            edited(|document| remove_member(document, "hosts", "a").unwrap()),
            "# Production\n\n# Staging\n[hosts.b]\nport = 22\n"
        );
        assert_eq!(
            edited(|document| remove_member(document, "hosts", "b").unwrap()),
            BEFORE.replace("[hosts.b]\nport = 22\n", "")
        );
    }
}
