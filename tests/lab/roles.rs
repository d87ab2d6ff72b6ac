//! The roles that several tests share.

use std::sync::Arc;

use corvid::core::policy::{Role, Source};

pub const INSPECT: &str = "packs = ['inspect']\nread = ['/var/log', '/srv/app', '/etc/nginx']\n";

pub const ENROLLED_ROLE: &str =
    "packs = ['inspect', 'file-changes']\nread = ['/var/log']\nwrite = ['/var/tmp']\n";

pub const RELEASES_ROLE: &str = "packs = ['inspect', 'file-changes']\n\
    read = ['/var/log', '/srv/app']\nwrite = ['/srv/app/releases']\n";

/// An interpreter that is called a read, so that a test can try anything from inside the sandbox.
pub const PERL: &str = r#"
read = ["/srv/app"]

[commands.perl]
run = "perl -e {code} [{read_path}...]"
class = "read"
params.code = "script"
stdin = true

[commands.uptime]
run = "uptime"
class = "read"

[commands.sleep]
run = "sleep {int}"
class = "read"

[commands.absent]
run = "no-such-program"
class = "read"
"#;

const WRITES: &str = r#"
[commands.mark]
run = "touch {write_path}"
class = "write"

[commands.append]
run = "tee -a {write_path}"
class = "write"
stdin = true

[commands.mkdir]
run = "mkdir {write_path}"
class = "admin"

[commands.root-mark]
run = "sudo touch {write_path}"
class = "admin"
"#;

/// `PERL`, and commands of the classes write and admin that change `/srv/data`.
pub fn writing_role() -> String {
    format!("write = ['/srv/data']\n{PERL}{WRITES}")
}

/// Its write waits for as long as a test holds `/srv/out/lock`.
pub const SLOW_WRITE_ROLE: &str = r#"
packs = ["inspect", "file-changes"]
read = ["/var/log"]
write = ["/srv/out"]
max_output = "2GiB"

[commands.slow]
run = "flock /srv/out/lock mktemp /srv/out/ran.XXXX"
class = "write"
"#;

/// The role of a gated host and a plain one, which must behave alike.
pub const SHARED_ROLE: &str = r#"
packs = ["inspect", "file-changes"]
read = ["/srv/app"]
write = ["/srv/data"]
sudo_reads = true

[commands.greeting]
run = "printenv GREETING"
class = "read"
env = { GREETING = "hello" }

[commands.append]
run = "tee -a {write_path}"
class = "write"
stdin = true

[commands.unpack]
run = "tar -xf {read_path} -C {write_path}"
class = "write"

[commands.pack]
run = "tar -cf {write_path} {tree_path}"
class = "write"

[commands.remove]
run = "rm -r {write_path}"
class = "write"
approval = true
"#;

pub const EVERY_PACK: &str = "packs = [
  'inspect', 'file-changes', 'git-content', 'git-fetch', 'git-push', 'http', 'kubernetes',
  'rsync-pull', 'rsync-push', 'services', 'sql',
]
read = ['/var/log', '/srv/app', '/etc/nginx', '~/app.git']
write = ['/srv/app/releases', '/srv/git']
services = ['nginx', 'app']
urls = ['http://127.0.0.1:8080/']
";

pub fn parse_role(text: &str) -> Arc<Role> {
    Role::parse("web", Source::new("web.toml", text))
        .unwrap()
        .into()
}
