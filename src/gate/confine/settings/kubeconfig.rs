//! The need `kubeconfig`: the file, the certificates and tokens that it names, and its credential
//! plugins.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::text_of;
use crate::core::policy::{Needs, in_home};

/// No role can write these, so an agent does not choose what they name.
#[rustfmt::skip]
const PLACES: &[&str] = &[
    "~/.kube/config",
    "/etc/rancher/k3s/k3s.yaml",
];

/// A key that names a file or a program, and its value, in YAML or JSON.
static NAMING: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "certificate-authority|client-certificate|client-key|tokenFile|command";
    let value = r#"(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'#,}][^\r\n#,}]*))"#;
    Regex::new(&format!(
        r#"(?m)(?:^[ \t-]*|[{{,]\s*)"?({keys})"?[ \t]*:[ \t]*{value}"#
    ))
    .expect("the pattern is valid")
});

pub fn needs_of(home: &Path) -> Needs {
    let mut needs = Needs::default();
    for place in PLACES {
        let path = in_home(home, place);
        add_named(&text_of(&path), &path, &mut needs);
        needs.read.push(place.to_string());
    }
    needs
}

/// kubectl takes a relative path to start in the folder of the file that holds it.
fn add_named(text: &str, path: &Path, needs: &mut Needs) {
    for found in NAMING.captures_iter(text) {
        let Some(value) = found.iter().skip(2).flatten().next() else {
            continue;
        };
        let value = value.as_str().trim();
        let full = path
            .with_file_name("")
            .join(value)
            .to_string_lossy()
            .into_owned();

        match &found[1] {
            "command" if value.contains('/') => needs.programs.push(full),
            "command" => needs.programs.push(value.into()),
            _ => needs.read.push(full),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_plugins_are_found_in_yaml_and_json() {
        let text = "- cluster:\r\n    \
                    certificate-authority: ../my certs/ca.crt # ours\r\n    \
                    certificate-authority-data: QUJD\n# client-key: /commented\n  \
                    - command: 'aws'\n\
                    {\"user\": {\"client-key\": \"/k\", \"tokenFile\":\"t\", \
                    \"exec\": {\"command\": \"/opt/p\"}}}";
        let mut needs = Needs::default();
        add_named(text, Path::new("/h/.kube/config"), &mut needs);

        assert_eq!(
            needs.read,
            ["/h/.kube/../my certs/ca.crt", "/k", "/h/.kube/t"]
        );
        assert_eq!(needs.programs, ["aws", "/opt/p"]);
    }
}
