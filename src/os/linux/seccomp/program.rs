//! A command's seccomp program: harmless calls pass, and every other waits for the gate's answer.

use libc::*;

use super::bpf::{
    ALLOW, ASK, Code, errno, if_argument_has_any, if_argument_in, jump, load_high, load_low, mask,
    ret,
};
use super::calls::{
    ABSENT, BARRED_FCNTLS, BARRED_PRCTLS, ESCAPING, FOR_WRITERS, FORKS, HARMLESS, HARMLESS_HERE,
    IOCTLS, OPENS,
};
use super::table::Table;

/// The flags with which an `open` can change a file.
const CHANGING: c_int = O_ACCMODE | O_CREAT | O_TRUNC;
/// The exact flags with which the C library loads.
const LOADING: u32 = (O_RDONLY | O_CLOEXEC) as u32;

#[derive(Debug, Clone, Copy)]
pub struct Seccomp {
    pub reads: Watched,
    /// Let processes start without asking. Shells take an interrupted `fork` for a failure, so they
    /// need this.
    pub free_forks: bool,
    /// The command may write.
    pub writer: bool,
}

/// Which opens for reading are passed on too, so that the gate can say what Landlock is about to
/// deny.
#[derive(Debug, Clone, Copy)]
pub enum Watched {
    All,
    /// Not those with the exact flags that the C library loads with. They are most of a short
    /// command's.
    AllButLoading,
    /// Those of folders, and of what is not named from an unmarked folder's descriptor. A walk then
    /// asks only in the folders that the gate has marked, by giving them a number from [`MARKED`].
    InMarkedFolders,
    None,
}

/// The descriptors that the gate gives for a marked folder. A filter cannot read a path, but it
/// can see a number. A command may have 1024 open.
pub const MARKED: std::ops::Range<i32> = 900..1024;

impl Seccomp {
    /// The program. `pass` is a secret of the gate's, for the one `execve` that starts the command.
    pub(in crate::os) fn compile(self, pass: u64) -> Code {
        // A call that has no row here waits for the gate.
        let mut table = Table::asking_about_all();

        // They touch only the caller, or what it was allowed to open.
        table.allow(HARMLESS);
        table.allow(HARMLESS_HERE);

        // They fail as if too new, and a program falls back on a call that can be judged.
        table.fail(ABSENT, ENOSYS);

        // The gate's own `execve` cannot wait for the gate. Every later one does.
        table.inspect(SYS_execve, only_with(pass));

        // A descriptor table of its own is harmless, and a namespace is not.
        table.inspect(
            SYS_unshare,
            if_argument_in(0, &[CLONE_FILES as u32], ALLOW, ASK),
        );

        // Process 0 is the caller itself.
        table.inspect(SYS_prlimit64, if_argument_in(0, &[0], ALLOW, ASK));

        // Drivers add requests without end, so only known ones pass.
        table.inspect(SYS_ioctl, if_argument_in(1, IOCTLS, ALLOW, errno(ENOTTY)));

        // These change only the caller, but for a few requests.
        table.inspect(SYS_fcntl, self.for_fcntl());
        table.inspect(
            SYS_prctl,
            if_argument_in(0, BARRED_PRCTLS, errno(EPERM), ALLOW),
        );

        // A read gets only the memory that its limit counts.
        if self.writer {
            table.allow(FOR_WRITERS);
            table.allow(&[SYS_mmap]);
        } else {
            table.inspect(SYS_mmap, only_counted_memory());
        }

        // A child has the same confinement, unless its flags take it out from under the gate.
        if self.free_forks {
            table.allow(FORKS);
            table.inspect(SYS_clone, if_argument_has_any(0, ESCAPING, ASK, ALLOW));
        }

        // Landlock judges an open that passes here. One that can change a file never does pass.
        for &(number, flags) in OPENS {
            if let Some(code) = self.for_open(number, flags) {
                table.inspect(number, code);
            }
        }

        table.assemble()
    }

    /// `flags` is the index of the argument that holds them. None if every such call waits.
    fn for_open(self, number: c_long, flags: u32) -> Option<Code> {
        match self.reads {
            Watched::All => None,
            Watched::AllButLoading => Some(if_argument_in(flags, &[LOADING], ALLOW, ASK)),
            Watched::InMarkedFolders if number == SYS_openat => {
                // This lands on the `ASK` below. AT_FDCWD is above every descriptor, since the
                // comparison is unsigned.
                let mut code = vec![load_low(0), jump(BPF_JGE, MARKED.start as u32, 2, 0)];
                code.extend(if_argument_has_any(
                    flags,
                    CHANGING | O_DIRECTORY,
                    ASK,
                    ALLOW,
                ));
                Some(code)
            }
            Watched::InMarkedFolders => None,
            Watched::None => Some(if_argument_has_any(flags, CHANGING, ASK, ALLOW)),
        }
    }

    fn for_fcntl(self) -> Code {
        let mut code = Vec::new();
        if matches!(self.reads, Watched::InMarkedFolders) {
            // A walk goes on with a copy of its folder's descriptor, which must be marked too.
            code.extend([
                load_low(1),
                jump(BPF_JEQ, F_DUPFD_CLOEXEC as u32, 1, 0),
                jump(BPF_JEQ, F_DUPFD as u32, 0, 3),
                load_low(0),
                jump(BPF_JGE, MARKED.start as u32, 0, 1),
                ret(ASK),
            ]);
        }
        code.extend(if_argument_in(1, BARRED_FCNTLS, errno(EPERM), ALLOW));
        code
    }
}

/// The pass travels in the fourth argument, which `execve` does not use.
fn only_with(pass: u64) -> Code {
    vec![
        load_low(3),
        jump(BPF_JEQ, pass as u32, 0, 3),
        load_high(3),
        jump(BPF_JEQ, (pass >> 32) as u32, 0, 1),
        ret(ALLOW),
        ret(ASK),
    ]
}

/// Stacks and shared anonymous memory do not count against the memory limit.
fn only_counted_memory() -> Code {
    let shared = (MAP_SHARED | MAP_ANONYMOUS) as u32;
    vec![
        load_low(3),
        jump(BPF_JSET, MAP_GROWSDOWN as u32, 2, 0),
        mask(shared),
        jump(BPF_JEQ, shared, 0, 1),
        ret(ASK),
        ret(ALLOW),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::bpf::AUDIT_ARCH;
    use super::*;

    /// Runs a program as the kernel would, for the instructions that we emit.
    fn verdict(program: &[sock_filter], arch: u32, number: c_long, args: [u64; 6]) -> u32 {
        let halves = args
            .iter()
            .flat_map(|&arg| [arg as u32, (arg >> 32) as u32]);
        let data: Vec<u32> = [number as u32, arch, 0, 0]
            .into_iter()
            .chain(halves)
            .collect();

        let mut at = 0;
        let mut value = 0;
        loop {
            let sock_filter { code, jt, jf, k } = program[at];
            let branch = |taken: bool| usize::from(if taken { jt } else { jf });
            at += 1;
            match (u32::from(code) & 7, u32::from(code) & 0xf0) {
                (BPF_RET, _) => return k,
                (BPF_LD, _) => value = data[k as usize / 4],
                (BPF_ALU, BPF_AND) => value &= k,
                (BPF_JMP, BPF_JEQ) => at += branch(value == k),
                (BPF_JMP, BPF_JGE) => at += branch(value >= k),
                (BPF_JMP, BPF_JSET) => at += branch(value & k != 0),
                other => panic!("unknown instruction {other:?}"),
            }
        }
    }

    #[test]
    fn a_walk_asks_only_about_folders_and_in_marked_ones() {
        let filter = Seccomp {
            reads: Watched::InMarkedFolders,
            free_forks: false,
            writer: false,
        };
        let program = filter.compile(1);
        let cases = [
            (SYS_openat, [5, 0, O_RDONLY], ALLOW),
            (SYS_openat, [5, 0, O_DIRECTORY], ASK),
            (SYS_openat, [5, 0, O_WRONLY], ASK),
            (SYS_openat, [MARKED.start, 0, O_RDONLY], ASK),
            (SYS_openat, [AT_FDCWD, 0, O_RDONLY], ASK),
            (SYS_fcntl, [5, F_DUPFD_CLOEXEC, 3], ALLOW),
            (SYS_fcntl, [MARKED.start, F_DUPFD_CLOEXEC, 3], ASK),
            (SYS_fcntl, [MARKED.start, F_GETFL, 0], ALLOW),
            (SYS_fcntl, [MARKED.start, F_SETLEASE, 0], errno(EPERM)),
        ];

        for (number, [first, second, third], expected) in cases {
            let args = [first as u64, second as u64, third as u64, 0, 0, 0];
            assert_eq!(
                verdict(&program, AUDIT_ARCH, number, args),
                expected,
                "{number} {args:?}"
            );
        }
    }

    #[test]
    fn a_read_is_judged_by_its_arguments() {
        let seccomp = Seccomp {
            reads: Watched::None,
            free_forks: true,
            writer: false,
        };
        let program = seccomp.compile(1);
        let private = MAP_PRIVATE | MAP_ANONYMOUS;
        let cases = [
            (SYS_mmap, [0, 0, 0, private], ALLOW),
            (SYS_mmap, [0, 0, 0, MAP_SHARED], ALLOW),
            (SYS_mmap, [0, 0, 0, MAP_SHARED | MAP_ANONYMOUS], ASK),
            (SYS_mmap, [0, 0, 0, private | MAP_GROWSDOWN], ASK),
            (SYS_clone, [SIGCHLD, 0, 0, 0], ALLOW),
            (SYS_clone, [CLONE_NEWUSER, 0, 0, 0], ASK),
            (SYS_clone3, [0, 0, 0, 0], errno(ENOSYS)),
            (SYS_unshare, [CLONE_FILES, 0, 0, 0], ALLOW),
            (SYS_unshare, [CLONE_FILES | CLONE_NEWNS, 0, 0, 0], ASK),
            (SYS_prlimit64, [0, 0, 0, 0], ALLOW),
            (SYS_prlimit64, [1, 0, 0, 0], ASK),
            (SYS_ioctl, [0, FIONREAD as i32, 0, 0], ALLOW),
            (SYS_ioctl, [0, TIOCSTI as i32, 0, 0], errno(ENOTTY)),
            (SYS_prctl, [PR_SET_NAME, 0, 0, 0], ALLOW),
            (SYS_prctl, [PR_SET_PDEATHSIG, 0, 0, 0], errno(EPERM)),
            (SYS_openat, [AT_FDCWD, 0, O_RDONLY, 0], ALLOW),
            (SYS_openat, [AT_FDCWD, 0, O_RDONLY | O_TRUNC, 0], ASK),
        ];

        for (number, [a, b, c, d], expected) in cases {
            let args = [a as u64, b as u64, c as u64, d as u64, 0, 0];
            let found = verdict(&program, AUDIT_ARCH, number, args);
            assert_eq!(found, expected, "{number} {args:?}");
        }
    }

    #[test]
    fn only_listed_calls_pass_in_every_variant() {
        for bits in 0..16 {
            let filter = Seccomp {
                reads: [
                    Watched::All,
                    Watched::AllButLoading,
                    Watched::InMarkedFolders,
                    Watched::None,
                ][bits / 4],
                free_forks: bits & 2 != 0,
                writer: bits & 1 != 0,
            };
            let program = filter.compile(0x1234_5678_9abc_def0);
            for number in (0..700).chain([0x4000_0000 | SYS_read]) {
                let listed = HARMLESS.contains(&number)
                    || HARMLESS_HERE.contains(&number)
                    || [SYS_fcntl, SYS_prctl].contains(&number)
                    || (filter.writer && (FOR_WRITERS.contains(&number) || number == SYS_mmap))
                    || (filter.free_forks && FORKS.contains(&number));
                assert_eq!(
                    verdict(&program, AUDIT_ARCH, number, [u64::MAX; 6]) == ALLOW,
                    listed,
                    "{number} {filter:?}"
                );
            }
            assert_eq!(
                verdict(&program, 0x4000_0003, SYS_read, [0; 6]),
                SECCOMP_RET_KILL_PROCESS
            );
            let exec = |pass| verdict(&program, AUDIT_ARCH, SYS_execve, [0, 0, 0, pass, 0, 0]);
            assert_eq!(
                [
                    exec(0x1234_5678_9abc_def0),
                    exec(0x9abc_def0),
                    exec(0x1234_5678 << 32)
                ],
                [ALLOW, ASK, ASK]
            );
        }
    }
}
