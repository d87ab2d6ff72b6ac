//! A file with hidden values can be changed, and no change shows them, loses them or tests a guess
//! at them.

use crate::lab::*;

const FILE: &str = "/srv/data/.env";

fn env_file(port: u16, secret: &str) -> String {
    format!("PORT={port}\nDB_PASS={secret}\nLOG_LEVEL=info\n")
}

#[test]
fn an_edit_works_on_the_other_lines_and_the_operator_sees_what_the_agent_wrote() {
    lab(|| {
        serve_both("approve-writes");
        plant(FILE, &env_file(80, SECRET));

        agent(&[
            "--edit",
            "web1",
            FILE,
            "PORT=80",
            "PORT=81\nNEW_TOKEN=written-by-the-agent",
        ])
        .fails(75, "waiting");

        let shown = approve_next();
        agent(&["--result", shown["id"].as_str().unwrap(), "--wait", "30"]).ok();

        assert!(
            shown
                .to_string()
                .contains("+NEW_TOKEN=written-by-the-agent"),
            "{shown}"
        );
        assert!(!shown.to_string().contains(SECRET), "{shown}");
        assert_eq!(
            read(FILE),
            format!("PORT=81\nNEW_TOKEN=written-by-the-agent\nDB_PASS={SECRET}\nLOG_LEVEL=info\n")
        );
    });
}

#[test]
fn a_view_that_is_written_back_keeps_its_secrets_and_cannot_move_them() {
    lab(|| {
        serve_both("free");
        plant(FILE, &env_file(80, SECRET));
        let rewrite = |script: &str| {
            let line = format!(
                "corvid-ssh --read web1 {FILE} | sed '{script}' | corvid-ssh --edit web1 {FILE}"
            );
            sh_as("agent", &line)
        };

        rewrite("s/=80/=81/").ok();
        assert_eq!(read(FILE), env_file(81, SECRET));

        rewrite("s/DB_PASS/HOST/").fails(126, "[redacted]");
        agent(&["--edit", "web1", FILE, "DB_PASS", "HOST"]).fails(126, "[redacted]");
        assert_eq!(read(FILE), env_file(81, SECRET));

        rewrite("s/DB_PASS=.*/DB_PASS=rotated-value/").ok();
        assert_eq!(read(FILE), env_file(81, "rotated-value"));

        // The name on one line is what hides the value on the next.
        let listed = format!("env:\n- name: DB_PASSWORD\n  value: {SECRET}\n");
        plant("/srv/data/pod.yml", &listed);
        agent(&[
            "--edit",
            "web1",
            "/srv/data/pod.yml",
            "DB_PASSWORD",
            "COLOUR",
        ])
        .fails(126, "no longer be hidden");
        assert_eq!(read("/srv/data/pod.yml"), listed);
    });
}

#[test]
fn an_edit_answers_a_right_guess_as_it_does_a_wrong_one() {
    lab(|| {
        serve_both("free");

        let answers = |secret: &str| {
            let mut answers = Vec::new();
            for (find, with) in [
                ("=plum", "=pear"),
                (SECRET, SECRET),
                ("PORT=80", "PORT=81"),
                ("[redacted]", SECRET),
            ] {
                plant(FILE, &env_file(80, secret));
                answers.push(agent(&["--edit", "web1", FILE, find, with]));
            }

            plant(FILE, &env_file(80, secret));
            let whole = env_file(80, SECRET);
            answers.push(sh_as(
                "agent",
                &format!("printf %s '{whole}' | corvid-ssh --edit web1 {FILE}"),
            ));
            answers
        };

        let right = answers(SECRET);
        assert_eq!(right[2].status, 0, "{right:?}");
        assert_eq!(right, answers("Z9!xq7Kd0mm2Qa"));
    });
}

#[test]
fn no_copy_takes_a_secret_to_a_name_that_has_no_view() {
    lab(|| {
        serve_both("free");
        let text = format!("password: {SECRET}\n");
        plant("/srv/data/app.yml", &text);

        call("mv /srv/data/app.yml /srv/data/notes.txt")
            .fails(1, "giving another name to /srv/data/app.yml");
        call("cat /srv/data/app.yml | tee -a /srv/data/notes.txt").fails(126, "no true copy");
        call("tee -a /srv/data/notes.txt < /srv/data/app.yml").fails(126, "no true copy");
        assert!(!exists("/srv/data/notes.txt"));

        call("mv /srv/data/app.yml /srv/data/app.yml.bak").ok();
        assert_eq!(read("/srv/data/app.yml.bak"), text);
        assert_eq!(
            call("cat /srv/data/app.yml.bak").ok(),
            "password: [redacted]\n"
        );
    });
}
