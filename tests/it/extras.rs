//! The packs outside `inspect`, against a real database and a real web server.

use crate::lab::*;

#[test]
fn sql_reads_a_database_in_use_and_cannot_change_it() {
    lab(|| {
        sh("install -d -o deploy /srv/data");
        serve("packs = ['sql']\nread = ['/srv/data']\n");

        plain("cd /srv/data; sqlite3 still.db 'CREATE TABLE t(n); INSERT INTO t VALUES (1)'").ok();
        // The writer stays open, so its row is in the WAL file alone.
        let writer = "cd /srv/data; { echo 'PRAGMA journal_mode=WAL; CREATE TABLE t(n); \
            INSERT INTO t VALUES (2);'
            echo '.shell touch ready'; sleep 600; } | sqlite3 live.db >/dev/null";
        command("deploy", "bash").args(["-c", writer]).start();
        eventually("the writer has written", || exists("/srv/data/ready"));

        let rows =
            |name: &str| call(&format!("sqlite3 /srv/data/{name}.db 'SELECT n FROM t'")).ok();

        assert_eq!(rows("still"), "1\n");
        assert_eq!(rows("live"), "2\n");

        let changes = [
            "INSERT INTO t VALUES (3)",
            ".shell touch /srv/data/made",
            "VACUUM INTO \"/srv/data/copy\"",
        ];
        let state = || sh("cd /srv/data; ls; cat *.db *-wal | sha256sum");
        for name in ["still", "live"] {
            for change in changes {
                let line = format!("sqlite3 /srv/data/{name}.db '{change}'");
                let unguarded = state();
                plain(&line).ok();
                assert_ne!(state(), unguarded, "{line}");

                sh("rm -f /srv/data/{made,copy}");
                let guarded = state();
                assert_ne!(call(&line).status, 0, "{line}");
                assert_eq!(state(), guarded, "{line}");
            }
        }
    });
}

#[test]
fn http_fetches_only_under_the_listed_prefixes() {
    lab(|| {
        sh(
            "mkdir -p /srv/site/{health,admin}; echo up >/srv/site/health/db; \
             echo private >/srv/site/admin/keys
             echo 'user deploy; pid /run/lab/nginx.pid; events {} http { access_log off; server {
             listen 127.0.0.1:8080; root /srv/site; \
             location = /health/moved { return 302 /admin/keys; } } }' >/run/lab/nginx.conf
             mkdir -p /var/log/nginx /var/lib/nginx; \
             /usr/sbin/nginx -c /run/lab/nginx.conf >/dev/null 2>&1",
        );
        serve("packs = ['http']\nurls = ['http://127.0.0.1:8080/health/']\n");

        assert_eq!(
            call("curl -fsS -m 5 http://127.0.0.1:8080/health/db").ok(),
            "up\n"
        );
        assert_same_as_plain_ssh([
            "curl -s -o /dev/null -w '%{http_code}\\n' http://127.0.0.1:8080/health/moved",
            "curl -fs http://127.0.0.1:8080/health/absent",
        ]);

        let ways_out = [
            "curl -s http://127.0.0.1:8080/admin/keys",
            "curl -s http://127.0.0.1:8080/health/../admin/keys",
            "curl -s http://127.0.0.1:8080/health/%2e%2e/admin/keys",
            "curl -s http://127.0.0.1:8080/health/..%2Fadmin/keys",
            "curl -s 'http://127.0.0.1:8080/health/.{.}/admin/keys'",
            "curl -sL http://127.0.0.1:8080/health/moved",
            "curl -s file:///srv/site/admin/keys",
        ];
        for line in ways_out {
            assert_eq!(plain(line).ok(), "private\n", "{line}");
            assert!(!call(line).stdout.contains("private"), "{line}");
        }
    });
}
