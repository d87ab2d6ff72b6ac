//! Embeds the packs, and for each program the part of its pack that a call to it needs. Links two programs statically.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const TABLE: &str = "\n[commands.";

/// What the standard library links to on a GNU system.
const SYSTEM_LIBRARIES: [&str; 7] = ["c", "m", "dl", "rt", "util", "pthread", "gcc_s"];

type Failure = Box<dyn std::error::Error>;

fn main() -> Result<(), Failure> {
    embed_packs()?;
    link_statically()
}

/// corvid-gate is copied to servers of any distribution. corvid-ssh is run once for every call, and starts in half the
/// time.
///
/// Cargo can give one program linker arguments, but not `crt-static`, and `cargo install` reads none of a project's own
/// settings. So these two find, ahead of each shared library of the system's, a linker script that names the static ones.
fn link_statically() -> Result<(), Failure> {
    let is_static_already =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if is_static_already || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(());
    }

    let linker = env::var("RUSTC_LINKER").unwrap_or("cc".into());
    let libc = String::from_utf8(
        Command::new(linker)
            .arg("-print-file-name=libc.a")
            .output()?
            .stdout,
    )?;
    if !Path::new(libc.trim()).is_absolute() {
        println!(
            "cargo::warning=there is no static C library (libc6-dev, glibc-static), so the gate suits fewer servers"
        );
        return Ok(());
    }

    let folder = Path::new(&env::var("OUT_DIR")?).join("static");
    fs::create_dir_all(&folder)?;
    for library in SYSTEM_LIBRARIES {
        fs::write(
            folder.join(format!("lib{library}.so")),
            "GROUP(-l:libc.a -l:libm.a -l:libgcc_eh.a -l:libgcc.a)\n",
        )?;
    }
    for (program, arguments) in [
        ("corvid-gate", &["-static-pie"][..]),
        ("corvid-ssh", &["-static", "-no-pie"]),
    ] {
        println!("cargo::rustc-link-arg-bin={program}=-L{}", folder.display());
        for argument in arguments {
            println!("cargo::rustc-link-arg-bin={program}={argument}");
        }
    }
    Ok(())
}

fn embed_packs() -> Result<(), Failure> {
    let (mut parts, mut packs, mut count) = (String::new(), String::new(), 0);
    for folder in ["inspect", "extra"] {
        println!("cargo::rerun-if-changed=policy/{folder}");
        let entries = fs::read_dir(Path::new("policy").join(folder))?;
        let paths = entries
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<BTreeSet<_>>>()?;
        for path in paths.iter().filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "toml")
        }) {
            let text = fs::read_to_string(path)?;
            let programs = by_program(&text);
            write!(
                parts,
                "static PARTS_{count}: [(&str, &str, OnceLock<Contents>); {}] = [",
                programs.len()
            )?;
            programs.iter().try_for_each(|(name, part)| {
                writeln!(parts, "({name:?}, {part:?}, OnceLock::new()),")
            })?;
            parts += "];\n";
            let (name, in_inspect) = (path.file_stem().unwrap_or_default(), folder == "inspect");
            write!(
                packs,
                "Pack {{ name: {name:?}, in_inspect: {in_inspect}, text: {text:?}, "
            )?;
            writeln!(
                packs,
                "parsed: OnceLock::new(), programs: &PARTS_{count} }},"
            )?;
            count += 1;
        }
    }
    let code = format!("{parts}pub static PACKS: [Pack; {count}] = [{packs}];");
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("packs.rs"),
        code,
    )?)
}

/// For each program, a pack of just its tables and those that they are `like`.
fn by_program(pack: &str) -> BTreeMap<&str, String> {
    let tables: BTreeMap<_, _> = pack
        .split(TABLE)
        .skip(1)
        .filter_map(|table| table.split_once(']'))
        .collect();
    let mut wanted: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (&name, table) in &tables {
        let programs =
            value(table, "run").and_then(|run| run.split(' ').find(|&word| word != "sudo"));
        let lineage = std::iter::successors(Some(name), |name| value(tables.get(name)?, "like"))
            .take(tables.len());
        for program in programs.unwrap_or_default().split('|') {
            wanted.entry(program).or_default().extend(lineage.clone());
        }
    }
    let part = |names: BTreeSet<&str>| {
        names.iter().fold("about = ''".into(), |part, name| {
            format!("{part}{TABLE}{name}]{}", tables[name])
        })
    };
    wanted
        .into_iter()
        .map(|(program, names)| (program, part(names)))
        .collect()
}

fn value<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    table.lines().find_map(|line| {
        line.strip_prefix(key)?
            .strip_prefix(" = \"")?
            .split('"')
            .next()
    })
}
