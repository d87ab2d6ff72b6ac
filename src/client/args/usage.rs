//! What a caller is told about the arguments.

use crate::core::wire::Ending;

pub const USAGE: &str = "\
usage: corvid-ssh [ssh options] HOST COMMAND...
       corvid-ssh --list [HOST [PROGRAM]]   the hosts, what one allows, or one program's options
       corvid-ssh --explain HOST LINE       judge only: exit 0 would run, 75 would ask, 126 refused
       corvid-ssh --each TARGETS LINE       on a,b or tag:web or all [--parallel N]
       corvid-ssh --ls HOST PATH            one line of JSON a name; also --stat
       corvid-ssh --read HOST PATH          masked [--lines 10-20 | --bytes 0-99]
       corvid-ssh --get HOST REMOTE LOCAL   exact [--overwrite]
       corvid-ssh --put HOST LOCAL REMOTE   [--overwrite] [--mode 644]
       corvid-ssh --write HOST PATH         the text on standard input [--overwrite] [--mode 644]
       corvid-ssh --edit HOST PATH [FIND REPLACE]   [--count N]; with neither, the whole text on standard input
       corvid-ssh --result ID               wait for a call, then behave as it would have
       corvid-ssh --cancel ID
       corvid-ssh --propose HOST [TEMPLATE] --reason TEXT   ask the operator for a command [--class read],
                                            a root (--set read=/srv/app) or a setting; - reads the template's TOML
       corvid-ssh --mcp                     an MCP server on stdio [--page-size 20000] [--leave-after 45]
       corvid-ssh --proxy HOST              an SSH server on stdio, for ProxyCommand
       corvid-ssh --ssh-config              the lines that send stock ssh through --proxy

  --json           one object: id, outcome, exit, stdout, stderr, message, notices
  --wait SECONDS   how long to wait for an approval (default: 0 without a terminal)
  --detach         return the call's id at once, and hold its result
  --task LABEL     a label for the audit log (or CORVID_SSH_TASK)
  --tag TAG        with --list, only the hosts that have it

exit status: the command's, or 75 waiting or detached, 124 timed out, 125 output limit,
             126 refused or denied, 127 not installed, 255 could not run or outcome unknown
";

pub fn usage(problem: &str) -> Ending {
    Ending::not_started(format!(
        "{problem}\nusage: corvid-ssh [ssh options] HOST COMMAND...; corvid-ssh --help lists the \
         rest"
    ))
}

pub fn not_text() -> Ending {
    Ending::not_started("an argument is not UTF-8: use a wildcard for the bytes that are not")
}
