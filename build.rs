//! Embeds the packs, each with the programs it describes, so that a call parses only the packs it needs.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut table = String::from("&[\n");
    for folder in ["inspect", "extra"] {
        println!("cargo::rerun-if-changed=policy/{folder}");
        let entries = fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("policy").join(folder))?;
        let paths = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<BTreeSet<_>>>()?;
        for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "toml")) {
            let text = fs::read_to_string(path)?;
            let programs: BTreeSet<_> = text
                .lines()
                .filter_map(|line| line.strip_prefix("run = \"")?.split([' ', '"']).find(|&word| word != "sudo"))
                .flat_map(|names| names.split('|'))
                .collect();
            writeln!(
                table,
                "Pack {{ name: {:?}, in_inspect: {}, programs: &{:?}, text: include_str!({path:?}) }},",
                path.file_stem().unwrap_or_default(),
                folder == "inspect",
                Vec::from_iter(programs),
            )?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("packs.rs"), table + "]")?)
}
