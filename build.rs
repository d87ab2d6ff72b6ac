//! Embeds the packs, and links two programs statically.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use toml::{Table, Value};

/// What the standard library links to on a GNU system.
const SYSTEM_LIBRARIES: [&str; 7] = ["c", "m", "dl", "rt", "util", "pthread", "gcc_s"];
const STATIC_LIBRARIES: &str = "GROUP(-l:libc.a -l:libm.a -l:libgcc_eh.a -l:libgcc.a)\n";

type Failure = Box<dyn std::error::Error>;

struct Pack {
    name: String,
    in_inspect: bool,
    text: String,
    /// For each program, a pack of only what a call to it needs. A one-shot gate parses no more.
    parts: BTreeMap<String, String>,
}

fn main() -> ExitCode {
    if let Err(failure) = build() {
        eprintln!("error: {failure}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn build() -> Result<(), Failure> {
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let packs = read_packs()?;
    fs::write(out.join("packs.rs"), as_code(&packs)?)?;

    link_statically(&out)
}

fn read_packs() -> Result<Vec<Pack>, Failure> {
    let mut packs = Vec::new();
    for folder in ["policy/inspect", "policy/extra"] {
        println!("cargo::rerun-if-changed={folder}");

        for path in toml_files(folder)? {
            match read_pack(&path) {
                Ok(pack) => packs.push(pack),
                Err(why) => {
                    return Err(format!("the pack {} is broken: {why}", path.display()).into());
                }
            }
        }
    }
    Ok(packs)
}

/// In order of name, so that every build is the same.
fn toml_files(folder: &str) -> Result<BTreeSet<PathBuf>, Failure> {
    let mut paths = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension() == Some("toml".as_ref()) {
            paths.insert(path);
        }
    }
    Ok(paths)
}

/// This checks what the index needs. `every_pack_holds_to_its_examples` tests the rest.
fn read_pack(path: &Path) -> Result<Pack, Failure> {
    let text = fs::read_to_string(path)?;
    let table: Table = text.parse()?;
    if !table.get("about").is_some_and(Value::is_str) {
        return Err("it has no `about` text".into());
    }
    let Some(Value::Table(commands)) = table.get("commands") else {
        return Err("it has no [commands.NAME] table".into());
    };

    let mut parts = BTreeMap::new();
    for (program, needed) in by_program(commands)? {
        let mut part = Table::new();
        part.insert("about".into(), "".into());
        part.insert("commands".into(), needed.into());
        parts.insert(program.to_string(), toml::to_string(&part)?);
    }

    let name = path.file_stem().unwrap_or_default();
    Ok(Pack {
        name: name.to_string_lossy().into_owned(),
        in_inspect: path.starts_with("policy/inspect"),
        text,
        parts,
    })
}

/// For each program, its commands and those that they are `like`.
fn by_program(commands: &Table) -> Result<BTreeMap<&str, Table>, Failure> {
    let mut tables: BTreeMap<&str, Table> = BTreeMap::new();
    for (name, command) in commands {
        let Some(programs) = programs_of(command) else {
            return Err(format!("[commands.{name}] has no `run` that names a program").into());
        };
        let lineage = lineage(commands, name)?;

        for program in programs.split('|') {
            let table = tables.entry(program).or_default();
            for &relative in &lineage {
                table.insert(relative.into(), commands[relative].clone());
            }
        }
    }
    Ok(tables)
}

fn programs_of(command: &Value) -> Option<&str> {
    let run = command.get("run")?.as_str()?;
    run.split_whitespace().find(|&word| word != "sudo")
}

/// A command's name, then that of each command that it is `like`.
fn lineage<'a>(commands: &'a Table, name: &'a str) -> Result<Vec<&'a str>, Failure> {
    let mut names = vec![name];
    let mut last = name;
    while let Some(like) = commands[last].get("like") {
        let Some(parent) = like.as_str().filter(|name| commands.contains_key(*name)) else {
            return Err(format!("[commands.{last}] is like {like}, which is no command").into());
        };
        if names.contains(&parent) {
            return Err(format!("[commands.{last}] is like {like}, which makes a cycle").into());
        }

        names.push(parent);
        last = parent;
    }
    Ok(names)
}

/// The definition of `PACKS`, which `src/core/policy/role/packs.rs` includes.
fn as_code(packs: &[Pack]) -> Result<String, Failure> {
    let mut code = String::new();
    for (number, pack) in packs.iter().enumerate() {
        let count = pack.parts.len();
        writeln!(code, "static PARTS_{number}: [Part; {count}] = [")?;
        for (program, text) in &pack.parts {
            writeln!(code, "Part::new({program:?}, {text:?}),")?;
        }
        writeln!(code, "];")?;
    }

    writeln!(code, "pub static PACKS: [Pack; {}] = [", packs.len())?;
    for (number, pack) in packs.iter().enumerate() {
        writeln!(code, "Pack {{")?;
        writeln!(code, "name: {:?},", pack.name)?;
        writeln!(code, "in_inspect: {},", pack.in_inspect)?;
        writeln!(code, "text: {:?},", pack.text)?;
        writeln!(code, "parsed: OnceLock::new(),")?;
        writeln!(code, "parts: &PARTS_{number},")?;
        writeln!(code, "}},")?;
    }
    writeln!(code, "];")?;
    Ok(code)
}

/// corvid-gate is copied to servers of any distribution. corvid-ssh is run once for every call, and
/// starts in half the time.
///
/// Cargo can give one program linker arguments, but not `crt-static`, and `cargo install` reads
/// none of a project's own settings. So these two find, ahead of each shared library of the
/// system's, a linker script that names the static ones.
fn link_statically(out: &Path) -> Result<(), Failure> {
    let features = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if features.contains("crt-static") || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(());
    }
    if !has_static_libc()? {
        println!(
            "cargo::warning=there is no static C library (libc6-dev, glibc-static), so the gate \
             suits fewer servers"
        );
        return Ok(());
    }

    let folder = out.join("static");
    fs::create_dir_all(&folder)?;
    for library in SYSTEM_LIBRARIES {
        fs::write(folder.join(format!("lib{library}.so")), STATIC_LIBRARIES)?;
    }

    let search_first = format!("-L{}", folder.display());
    link_with("corvid-gate", &[&search_first, "-static-pie"]);
    link_with("corvid-ssh", &[&search_first, "-static", "-no-pie"]);
    Ok(())
}

fn has_static_libc() -> Result<bool, Failure> {
    let linker = env::var("RUSTC_LINKER").unwrap_or("cc".into());
    let answer = Command::new(linker)
        .arg("-print-file-name=libc.a")
        .output()?;

    // The linker gives the bare name back if it has no such file.
    let path = String::from_utf8(answer.stdout)?;
    Ok(Path::new(path.trim()).is_absolute())
}

fn link_with(program: &str, arguments: &[&str]) {
    for argument in arguments {
        println!("cargo::rustc-link-arg-bin={program}={argument}");
    }
}
