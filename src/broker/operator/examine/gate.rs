//! Checking a gate that has answered: its release, its kernel, its role and its record.

use std::rc::Rc;

use super::call::Doctor;
use super::gate_record::read_record;
use crate::broker::transport::Link;
use crate::core::policy::{Class, Role};
use crate::core::wire::CallId;
use crate::core::wire::audit::DOCTOR_LINE;
use crate::core::wire::operator::Finding;

const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub async fn try_gate(
    doctor: &Doctor<'_>,
    link: &Rc<Link>,
    found: &mut Vec<Finding>,
) -> Result<(), String> {
    let enrol = doctor.enrol_command();
    found.push(of_release(link, &enrol));
    found.push(of_landlock(link));

    // A built-in that does nothing. On this very connection, it also shows `reconcile` whose the
    // attempts before it were.
    let answer = doctor.call(link, DOCTOR_LINE, Class::Read).await?;
    found.push(match answer.ending.message {
        None => Finding::passed("a call runs"),
        Some(message) => Finding::failed(format!("a call does not run: {message}"), &enrol),
    });
    found.push(of_role(&doctor.host.role, link, &enrol));

    let record = read_record(doctor.signer, doctor.applied, doctor.host, link).await;
    found.extend(of_record(&record.unwrap_or_default(), answer.id, &enrol));
    Ok(())
}

fn of_release(link: &Link, enrol: &str) -> Finding {
    let theirs = &link.hello.version;
    if theirs == RELEASE {
        return Finding::passed(format!("both ends are release {RELEASE}"));
    }
    Finding::limiting(
        format!("the gate is release {theirs}, and the broker {RELEASE}"),
        enrol,
    )
}

fn of_landlock(link: &Link) -> Finding {
    match link.hello.landlock_abi {
        0 => Finding::limiting(
            "the kernel has no Landlock",
            "boot one that has, with landlock in lsm=",
        ),
        abi => Finding::passed(format!("Landlock ABI {abi}")),
    }
}

fn of_role(role: &Role, link: &Link, enrol: &str) -> Finding {
    let ours = role.digest();
    let theirs = link.role_digest().unwrap_or("unknown".into());
    if ours == theirs {
        return Finding::passed(format!("both ends have role {}, digest {ours}", role.name));
    }

    let differs = format!("the server's role is {theirs}, and the applied one {ours}");
    if link.hello.version == RELEASE {
        Finding::failed(differs, enrol)
    } else {
        // A digest covers the packs, which change from release to release.
        Finding::limiting(differs, enrol)
    }
}

fn of_record(record: &str, call: CallId, enrol: &str) -> Vec<Finding> {
    let id = call.to_string();
    let Some(entry) = record.lines().rfind(|entry| entry.contains(&id)) else {
        let fix = "free some space in the account's home folder, or give the gate --record FOLDER";
        return vec![Finding::failed("the gate's record lacks the call", fix)];
    };

    let of_signer = Finding::of(
        entry.contains(DOCTOR_LINE),
        "the gate knows this broker's signer",
        "the gate does not know this broker's signer, so no write can run",
        enrol,
    );
    vec![Finding::passed("the gate logs each call"), of_signer]
}
