//! The project's own shape: what imports what, and whether its schemas, examples and docs are true.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use corvid::core::policy::{Role, Source, check};
use serde_json::Value;

use crate::lab::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(root().join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                vec![(path.clone(), fs::read_to_string(path).unwrap_or_default())]
            }
        })
        .collect()
}

#[test]
fn imports_run_one_way_and_unsafe_stays_in_sys() {
    let programs = ["admin", "broker", "client", "gate"];
    for module in programs
        .into_iter()
        .chain(["core", "install", "local", "os"])
    {
        // The installer is a part of the gate's program.
        let program = if module == "install" { "gate" } else { module };

        for (path, text) in files(&Path::new("src").join(module)) {
            for other in programs {
                let imports_it = text.contains(&format!("crate::{other}"));
                assert!(other == program || !imports_it, "{path:?} imports {other}");
            }
            assert!(module == "os" || !text.contains("unsafe_code"), "{path:?}");
        }
    }
}

#[test]
fn the_example_roles_hold_to_their_examples() {
    let roles = files(Path::new("policy/roles"));
    assert!(roles.len() >= 4);
    for (path, text) in roles {
        let role = Role::parse("example", Source::new(&path.to_string_lossy(), &text)).unwrap();
        assert_eq!(check::check(&role.into()).errors, [""; 0], "{path:?}");
    }
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let code: String = ["src", "tests"]
        .iter()
        .flat_map(|folder| files(Path::new(folder)))
        .map(|(_, text)| text)
        .collect();
    let page = fs::read_to_string(root().join("docs/security.md")).unwrap();
    let names: Vec<_> = page
        .split('`')
        .skip(1)
        .step_by(2)
        .filter(|name| name.matches('_').count() > 2 && !name.contains(' '))
        .collect();
    assert!(names.len() > 30);

    for name in names {
        assert!(code.contains(&format!("fn {name}(")), "{name}");
    }
}

/// An unknown key's error lists the keys that the parser knows, and the schema must have just
/// those.
#[test]
fn the_schemas_have_the_keys_that_the_parsers_take() {
    lab(|| {
        init();

        let tables = [
            ("role", "roles/x.toml", "", ""),
            (
                "role",
                "roles/x.toml",
                "[commands.x]",
                "/properties/commands/additionalProperties",
            ),
            ("config", "corvid.toml", "", ""),
            (
                "config",
                "corvid.toml",
                "[hosts.x]",
                "/properties/hosts/additionalProperties",
            ),
            (
                "config",
                "corvid.toml",
                "[agents.x]",
                "/properties/agents/additionalProperties",
            ),
        ];
        for (schema, file, table, pointer) in tables {
            fs::write(format!("{HOME}/roles/x.toml"), "").unwrap();
            fs::write(format!("{HOME}/{file}"), format!("{table}\nnope = 1\n")).unwrap();

            let error = admin("apply").fails(1, "expected one of").stderr;
            let known: BTreeSet<_> = error.split('`').skip(3).step_by(2).collect();
            let schema: Value = admin(&format!("policy schema {schema}")).json();
            let listed = schema.pointer(pointer).unwrap()["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str);
            assert_eq!(listed.collect::<BTreeSet<_>>(), known, "{file} {table}");
        }
    });
}

#[test]
fn the_demo_works_as_root_and_as_a_user_and_cleans_up() {
    lab(|| {
        fs::write("/run/lab/demo.sh", include_str!("../../scripts/demo.sh")).unwrap();

        for user in ["root", "agent"] {
            let shown = sh_as(user, "umask 002; bash /run/lab/demo.sh /usr/bin").ok();
            for part in [
                "load average",
                "2 ERROR disk is slow",
                "corvid-ssh: refused: touch",
                "corvid-gate: refused: touch",
                "\"mode\":\"one-shot\"",
            ] {
                assert!(shown.contains(part), "{part}: {shown}");
            }
        }

        let typed = "printf 'corvid-ssh demo echo typed$((6*7))\\nexit\\n' | \
            script -qec 'bash /run/lab/demo.sh /usr/bin' /dev/null";
        assert!(sh_as("agent", typed).ok().contains("typed42"));
        eventually("nothing is left", || {
            sh("ls /tmp").is_empty()
                && pids("-x corvid-broker").is_empty()
                && pids("-x sshd").len() == 1
        });
    });
}
