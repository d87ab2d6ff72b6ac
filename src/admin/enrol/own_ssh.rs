//! The operator's own ssh, aimed at a host. Under sudo it is still theirs, with their keys and
//! configuration.

use std::process::Command;

use crate::admin::cli::Route;
use crate::admin::error::Error;
use crate::admin::system;
use crate::core::wire::address::Address;
use crate::core::wire::operator::HostView;

/// All but the remote command. `terminal` is ssh's option for whether that gets a terminal.
pub fn command(route: &Route, host: &HostView, terminal: &str) -> Result<Command, Error> {
    let address = &host.info.address;
    let via = route.via.replace("%h", &in_brackets_if_ipv6(address));
    let login = Address::parse(&via)?;

    let mut ssh = Command::new("ssh");
    system::switch_to_invoker(&mut ssh)?;
    ssh.arg(terminal);
    for option in &route.ssh_option {
        ssh.args(["-o", option]);
    }

    if let Some(user) = &login.user {
        ssh.args(["-l", user]);
    }
    if let Some(port) = login.port {
        ssh.args(["-p", &port.to_string()]);
    } else if login.host == *address && host.info.port != 22 {
        ssh.args(["-p", &host.info.port.to_string()]);
    }

    // An alias is looked up in the letter case that it was typed in.
    let is_only_a_name = via.eq_ignore_ascii_case(&login.host);
    let destination = if is_only_a_name { via } else { login.host };
    ssh.args(["--", &destination]);
    Ok(ssh)
}

fn in_brackets_if_ipv6(address: &str) -> String {
    if address.contains(':') {
        return format!("[{address}]");
    }
    address.into()
}
