//! Exact results. In each text, `«` and `»` mark what must be hidden.

use std::path::Path;

use crate::core::secrets::merge::{Unmergeable, merge};
use crate::core::secrets::{REDACTED, Syntax, git, private_keys, replaced, view};

/// The text without its marks, and as it must be shown.
fn unmarked(marked: &str) -> (String, String) {
    let parts: Vec<_> = marked.split(['«', '»']).collect();
    let shown = parts
        .iter()
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { REDACTED } else { part });
    (parts.concat(), shown.collect())
}

fn shown(text: &str, syntax: Syntax) -> String {
    String::from_utf8(view(text.as_bytes(), syntax).unwrap_or(text.into())).unwrap()
}

#[track_caller]
fn check(syntax: Syntax, cases: &[&str]) {
    let mut wrong = String::new();
    for marked in cases {
        let (text, wanted) = unmarked(marked);
        let got = shown(&text, syntax);

        let with_crlf = |text: &str| text.replace('\n', "\r\n");
        let differs_with_crlf =
            syntax.is_of_settings() && shown(&with_crlf(&text), syntax) != with_crlf(&wanted);
        if got != wanted || differs_with_crlf || shown(&got, syntax) != got {
            wrong += &format!("wanted {wanted:?}\n   got {got:?}\n");
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn an_env_file_shows_its_names_switches_and_a_few_harmless_values() {
    check(
        Syntax::Environment,
        &[
            "\u{feff}PORT=8080\nDB_HOST=db.internal\nDEBUG=false\nEMPTY=\nSTRIPE=«abc»\n\
             export A='«b c»'\n",
            "URL=${BASE_URL}\nB=«${X:-fallback}»\nC=«$ecret»\nREDIS_HOST=«redis://:pw@cache»",
            "A=«b # c»\nLOG_LEVEL=info # or debug\nB=\"«x»\" # why\nC=«'a'b»",
            "KEY=\"«one»\n«two»\n«three=»\"\nPORT=1",
            "KEY=«abc»\n«dGhlIHJlc3Q=»\n«not a variable»",
            "# The database\n# OLD=«abc»\n# it was «hunter2!» once",
            "[\"A=«b»\",\"PATH=/bin\"]",
        ],
    );
}

#[test]
fn a_fallback_in_code_and_an_item_of_a_list_are_hidden() {
    check(
        Syntax::Code,
        &[
            "password: process.env.DB_PASSWORD || '«tulip»', host: process.env.HOST || 'db',",
            "secret: env.SESSION ?? \"«tulip»\"",
            "SECRET_KEY = config(\"KEY\", default=\"«tulip»\")\n\
             MAIL_PASSWORD = os.getenv(\"MAIL\") or \"«tulip»\"",
            "password = settings.get(\"db\", \"login\")",
            "es = Client(http_auth=(\"elastic\", \"«tulip11x»\"))",
            "{\"apiKeys\":[\"«tulip65x»\",\"«tulip66x»\"]}",
        ],
    );
    check(
        Syntax::Settings,
        &[
            "password: <%= ENV.fetch(\"DB\") { \"«tulip»\" } %>\n",
            "api_keys:\n  - «tulip68x»\n",
        ],
    );
    check(
        Syntax::Environment,
        &["DB_POOL=5\nAPP_URL=https://shop.example.org\nPING_URL=«https://example.org/a1b2»\n"],
    );
}

#[test]
fn a_table_of_packages_hides_nothing() {
    check(
        Syntax::Report,
        &[
            "base-passwd\t\t\tinstall\n",
            "base-passwd\t3.6.1\npasswd\t1:4.13+dfsg1-1+deb12u1\n",
        ],
    );
}

#[test]
fn a_setting_is_hidden_by_its_name_or_its_format() {
    check(
        Syntax::Settings,
        &[
            "production:\n  password: «a(b)c, d #e»\n  pool: 5\n",
            "\u{feff}password = «changeme»\n; password = «older1»",
            "  password: '«it''s»'\n  token: \"«a\\\"b»\" # why",
            "secret: |\n  «one»\n  «two»\nnext: 1",
            "api_keys:\n  - «9f8e7d6c5b4a39281706»\nsecrets:\n  - db_password\n",
            "env:\n- name: DB_PASSWORD\n  value: «plain»\n- name: MODE\n  value: fast\n",
            "requirepass «two words»\n# requirepass «foobared»\nsentinel auth-pass «main pw»",
            "    proxy_set_header Authorization \"Basic «dXNlcjpwdw==»\";\n    proxy_pass \
             http://app;",
            "[Service]\nEnvironment=NODE_ENV=production \"A=«b c»\" D='«e f»'\n\
             ExecStart=/bin/a --token «t» -v",
            "<password>«a b»</password><add key=\"ApiKey\" value=\"«k»\"/><user password=\"«p»\" \
             roles=\"x\"/>",
            "<name>db.password</name>\n<value>«v»</value>\n\
             <entry key=\"secret\"><![CDATA[«<s1»]]></entry>",
            "spring.datasource.password=«one\\»\n  «two»\n\
             url=jdbc:mysql://db/x?user=a&password=«pw»&ssl=true",
            "//nas/share /mnt cifs username=a,password=«p@ss»,uid=1000 0 0",
            "password: «${DB_PASSWORD:-fallback}»",
        ],
    );
    check(
        Syntax::Code,
        &[
            "{\"password\":\"«p»\",\"db\":\"Server=a;Password=«b \
             c»;Pooling=true\",\"auth\":\"«dXNlcjpwYXNzd29yZDEy»\"}",
            "SECRET_KEY: str = r'«k»'\n\
             DATABASES = {'PASSWORD': os.environ.get('DB_PASSWORD', '«dev»')}",
            "define( 'DB_PASSWORD', '«p»' );\n$cfg['password'] = \"«p»\";\n'secret' => '«s»',",
            "SECRET_KEY = (\n    '«one»'\n    '«two»'\n)\nTOKEN = \"\"\"«a»\n«b»\"\"\"",
        ],
    );
    check(
        Syntax::Shell,
        &["0 3 * * * PGPASSWORD=«pw» pg_dump db; mysqldump -u a -p'«p w»' db\nTOKEN=$x"],
    );

    assert_eq!(
        shown("{\"password\": 123456}", Syntax::Code),
        "{\"password\": \"[redacted]\"}"
    );
}

#[test]
fn what_is_not_secret_is_not_hidden() {
    let settings = [
        "PasswordAuthentication no\nPermitRootLogin prohibit-password",
        "max_tokens: 100\ntoken_ttl: 3600\npassword_file: /run/secrets/db\nssl_key: /etc/ssl/a.key",
        "password: ${DB_PASSWORD}\nsecret: \"{{ vault_secret }}\"\ntoken: <%= ENV['T'] %> # why\n\
         password:",
        "passwd:         files systemd\npassword\trequisite\tpam_deny.so",
        "ALL=(ALL) NOPASSWD: /bin/true\nfastcgi_pass unix:/run/php.sock;",
    ];
    check(Syntax::Settings, &settings);

    let code = [
        "password = request.form['password']\nconnect(user=user, password=password)\n\
         token = self.token",
        "const token = await getToken();\n    password: string;\nif password == other:",
        "input(\"Password: \") + \"token=\" + token",
        "\"jsonwebtoken\": \"^9.0.2\",",
    ];
    check(Syntax::Code, &code);
    check(Syntax::Output, &code);

    check(
        Syntax::Output,
        &[
            "sshd[9]: Failed password for root from 192.0.2.1 port 22 ssh2",
            "sudo: a : TTY=pts/0 ; PWD=/home/a ; USER=root ; COMMAND=/usr/bin/passwd",
            "error reading password: permission denied\n\
             /etc/passwd:root:x:0:0:root:/root:/bin/bash",
            "Accepted publickey for a: ED25519 SHA256:Zm9vYmFyYmF6cXV4Zm9vYmFyYmF6cXV4Zm9vYmFyYmE",
            "http://example.org:8080/a@b docker://app:1@sha256:0f3a ssh://git@example.org/a.git",
            "  --password=<password>   use --token to sign in\nmysql -u root -p shop",
        ],
    );
}

#[test]
fn output_is_masked_by_context() {
    check(
        Syntax::Output,
        &[
            "app --db-password=«x1» --token «abc» -v\nmysql -uroot -p«pw» shop\n\
             redis-cli -a «pw» ping",
            "curl -s -u admin:«pw» http://a/ -H 'Authorization: Bearer «abc»'",
            "Cookie: «a=1; b=2»\nGET /a?token=«abc»&page=2 HTTP/1.1",
            "{\"password\":\"«p»\",\"body\":\"{\\\"secret\\\":\\\"«y»\\\"}\"} \
             Server=a;Password=«P»;",
            "aws_secret_access_key = «wJalrXUtnFEMI/K7MDENG/bPxRfiCY»",
            "db://me@example.org:«p@ss/w#d»@db/x {\"u\":\"db:\\/\\/a:«pw»@db\"} a:«pw»@tcp(db)/x",
            "origin\thttps://«9f8e7d6c5b4a392817069f8e7d6c5b4a»@example.org/a.git (fetch)",
            "ALTER USER a PASSWORD '«pw»'; CREATE USER b IDENTIFIED BY '«pw»';",
            "«QUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJDQUJD»\n«QUJD»\n-----END PRIVATE KEY-----",
        ],
    );
    check(Syntax::Arguments, &["app\0--password\0«two words»\0-v\0"]);
    check(
        Syntax::Typed,
        &["echo 'token=\"«a» ; rm x ; echo \"' --password=«b»;id"],
    );
}

#[test]
fn a_daemons_report_shows_no_environment() {
    check(
        Syntax::Report,
        &[
            "\"Env\": [\n  \"a=«b \\\" c»\",\n  \"PATH=/bin\"\n],\n\
             \"Cmd\": [\n  \"redis-server\",\n  \"--requirepass\",\n  \"«pw»\"\n]",
            "Environment=A=«b» \"C=«d e»\"\nEnvironmentFiles=/etc/a (ignore_errors=no)",
            "    COREDUMP_ENVIRON=«A=b»\n                     «C=d»\n    COREDUMP_PID=1",
            "{\"COREDUMP_ENVIRON\":\"«A=b\\nC=d»\",\"_PID\":\"1\"}",
            "    Environment:\n      A:     «b»\n             «c»\n      PORT:  80\n      S:     \
             <set to the key 'k' in secret 's'>\n    Mounts:  <none>",
            "    env:\n    - name: A\n      value: «b»\n        «c»\n    \
             - name: PORT\n      value: \"80\"\n  - key: k\n    value: v",
            "{\"env\":[{\"name\":\"A\",\"value\":\"«b»\"}],\"x\":\"{\\\"name\\\":\\\"A\\\",\
             \\\"value\\\":\\\"«b»\\\"}\"}",
            "msg=\"The \\\"«w0rd»\\\" variable is not set.\"\nThe \"DB_HOST\" variable is not set.",
            "{\"peer\":\"a\",\"user\":\"b\",\"mode\":\"link\",\"role\":\"c\",\"line\":«\"ls\"}»",
        ],
    );
}

#[test]
fn a_difference_is_hidden_as_its_file_would_be() {
    let (text, wanted) = unmarked(
        "commit 1\n\ndiff --git a/.env b/.env\n--- a/.env\n+++ b/.env\n@@ -4 +4 @@ «A=b»\n\
         -key=«old»\n+PORT=1\ndiff --git a/.pgpass b/.pgpass\n@@ -1 +1 @@\n+«db:5432:*:a:pw»\n\
         diff --git a/Makefile b/Makefile\n@@ -1 +1 @@\n+CC=gcc\ndiff --git a/a.yml b/a.yml\n\
         @@ -1 +1 @@\n+  password: «two words»\n token: >-\n-  «old»\n+  «new»\n@@ -9 +9 @@\n\
         +  - «tulip7x»\ncommit 2\n.env:3:STRIPE=«abc»\nOTHER=«def»\n",
    );
    let places = git::find(text.as_bytes(), None, |path| path.ends_with(".pgpass"));
    assert_eq!(
        String::from_utf8(replaced(text.as_bytes(), 0, &places)).unwrap(),
        wanted
    );
}

#[test]
fn a_file_has_a_view_by_its_name_in_any_case_and_as_a_copy() {
    let cases = [
        (
            Some(Syntax::Environment),
            "/a/.env /a/.ENV.local /a/prod.env /a/.env~ /a/env.bak /a/env.production /a/env \
             /a/env.gz /a/#.env#",
        ),
        (
            Some(Syntax::Settings),
            "/a/a.yml /a/A.YAML.bak2 /a/a.conf.2026-01-02 /etc/fstab /a/.msmtprc /a/a.ini.dpkg-old",
        ),
        (
            Some(Syntax::Code),
            "/a/a.json /a/settings.py /a/config/app.php /a/ecosystem.config.js",
        ),
        (
            Some(Syntax::Shell),
            "/etc/cron.d/a /var/spool/cron/crontabs/a /a/deploy.sh",
        ),
        (
            None,
            "/usr/bin/env /a/server.js /a/notes.txt /var/log/app/app.json /a/environment.md \
             /a/config/locales/en.yml",
        ),
    ];
    for (syntax, paths) in cases {
        for path in paths.split(' ') {
            assert_eq!(Syntax::of(Path::new(path)), syntax, "{path}");
        }
    }
}

#[test]
fn a_private_key_is_known_by_its_material_and_not_by_its_label() {
    let body = "QUJD".repeat(16);
    assert!(private_keys::is_held_in(
        format!("{{\"k\":\"-----BEGIN PRIVATE KEY-----\\n{body}\\n\"}}").as_bytes()
    ));
    assert!(!private_keys::is_held_in(
        b"if line == '-----BEGIN RSA PRIVATE KEY-----':\n    pass\n"
    ));
    assert!(!private_keys::is_held_in(
        format!("-----BEGIN CERTIFICATE-----\n{body}\n").as_bytes()
    ));
}

#[test]
fn an_edit_of_a_view_keeps_each_secret_on_its_own_line_or_is_refused() {
    let real =
        "dev:\n  password: one\nprod:\n  password: two\nenv:\n- name: A_TOKEN\n  value: three";
    let old = shown(real, Syntax::Settings);
    let edit = |new: &str| {
        let merged = merge(
            real.as_bytes(),
            old.as_bytes(),
            new.as_bytes(),
            Syntax::Settings,
        );
        merged.map(|merged| String::from_utf8(merged).unwrap())
    };

    assert_eq!(
        edit(&format!("a: 1\n{old}\nb: 2\n")).unwrap(),
        format!("a: 1\n{real}\nb: 2\n")
    );
    assert_eq!(
        edit(&old.replace("dev:\n  password: [redacted]\n", "")).unwrap(),
        real.replace("dev:\n  password: one\n", "")
    );
    assert_eq!(
        edit(&old.replace("value: [redacted]", "value: new")).unwrap(),
        real.replace("three", "new")
    );

    assert_eq!(
        edit(&old.replace("value:", "note:")),
        Err(Unmergeable::NewStandIn(7))
    );
    assert_eq!(
        edit(&old.replace("A_TOKEN", "A")),
        Err(Unmergeable::Exposed(7))
    );
    let swapped = old
        .replace("dev:", "x:")
        .replace("prod:", "dev:")
        .replace("x:", "prod:");
    assert!(edit(&swapped).is_err());
}
