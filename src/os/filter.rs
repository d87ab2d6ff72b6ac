//! The seccomp program: harmless calls pass, and every other call waits for the gate's answer.
//!
//! It is assembled here because seccompiler has no "notify" action, and because a search over ranges installs
//! several times faster than a chain of comparisons.

use libc::*;

use super::syscalls::{
    ABSENT, AUDIT_ARCH, ESCAPING, FOR_WRITERS, FORKS, HARMLESS, HARMLESS_HERE, OPENS,
};

const ALLOW: u32 = SECCOMP_RET_ALLOW;
const ASK: u32 = SECCOMP_RET_USER_NOTIF;

/// Terminal queries, non-blocking mode, file flags and extents (reading only), and network interface queries.
#[rustfmt::skip]
const IOCTLS: &[u32] = &[
    FIONREAD as u32, FIONBIO as u32, FIOCLEX as u32, FIONCLEX as u32, TCGETS as u32, TIOCGWINSZ as u32,
    FS_IOC_GETFLAGS as u32, 0xc020_660b,
    SIOCGIFNAME as u32, SIOCGIFCONF as u32, SIOCGIFFLAGS as u32, SIOCGIFADDR as u32, SIOCGIFDSTADDR as u32,
    SIOCGIFBRDADDR as u32, SIOCGIFNETMASK as u32, SIOCGIFMTU as u32, SIOCGIFHWADDR as u32, SIOCGIFINDEX as u32,
    SIOCGIFTXQLEN as u32, SIOCGIFMAP as u32,
];
/// `F_SETOWN` and `F_SETOWN_EX` would aim SIGIO at another process, and a lease would stall a file's writers.
const BARRED_FCNTLS: &[u32] = &[F_SETOWN as u32, 15, F_SETLEASE as u32];
/// These would let a command outlive the gate, hide from it, or be traced by another process.
const BARRED_PRCTLS: &[u32] = &[
    PR_SET_PDEATHSIG as u32,
    PR_SET_DUMPABLE as u32,
    PR_SET_PTRACER as u32,
];

#[derive(Debug, Clone, Copy)]
pub struct Filter {
    pub reads: Watched,
    /// Let processes start without asking. Shells take an interrupted `fork` for a failure, so they need this.
    pub free_forks: bool,
    pub writer: bool,
}

/// Which opens for reading are passed on too, so that the gate can say what Landlock is about to deny.
#[derive(Debug, Clone, Copy)]
pub enum Watched {
    All,
    /// Not those with the exact flags that the C library loads with. They are most of a short command's.
    AllButLoading,
    /// Those of folders, and of what is not named from an unmarked folder's descriptor. A walk then
    /// asks only in the folders that the gate has marked, by giving them a number from [`MARKED`].
    InMarkedFolders,
    None,
}

/// The descriptors that the gate gives for a marked folder. A filter cannot read a path, but it
/// can see a number. A command may have 1024 open.
pub const MARKED: std::ops::Range<i32> = 900..1024;

type Code = Vec<sock_filter>;

impl Filter {
    /// The program. Only an `execve` that carries `pass` in its unused fourth argument goes through unasked.
    pub(super) fn compile(self, pass: u64) -> Code {
        let mut special: Vec<(c_long, Code)> = vec![
            (
                SYS_execve,
                vec![
                    arg(3, 0),
                    jump(BPF_JEQ, pass as u32, 0, 3),
                    arg(3, 4),
                    jump(BPF_JEQ, (pass >> 32) as u32, 0, 1),
                    ret(ALLOW),
                    ret(ASK),
                ],
            ),
            (SYS_unshare, among(0, &[CLONE_FILES as u32], ALLOW, ASK)),
            (SYS_prlimit64, among(0, &[0], ALLOW, ASK)),
            (SYS_ioctl, among(1, IOCTLS, ALLOW, errno(ENOTTY))),
            (SYS_fcntl, self.for_fcntl()),
            (SYS_prctl, among(0, BARRED_PRCTLS, errno(EPERM), ALLOW)),
        ];
        special.extend(
            ABSENT
                .iter()
                .map(|&number| (number, vec![ret(errno(ENOSYS))])),
        );
        let mut allowed = [HARMLESS, HARMLESS_HERE].concat();
        if self.writer {
            allowed.extend(FOR_WRITERS.iter().chain([&SYS_mmap]));
        } else {
            // Shared anonymous memory and stacks do not count against the memory limit.
            let shared = (MAP_SHARED | MAP_ANONYMOUS) as u32;
            let mask = statement(BPF_ALU | BPF_AND | BPF_K, shared);
            let grows = jump(BPF_JSET, MAP_GROWSDOWN as u32, 2, 0);
            special.push((
                SYS_mmap,
                vec![
                    arg(3, 0),
                    grows,
                    mask,
                    jump(BPF_JEQ, shared, 0, 1),
                    ret(ASK),
                    ret(ALLOW),
                ],
            ));
        }
        if self.free_forks {
            allowed.extend(FORKS);
            special.push((SYS_clone, without_bits(0, ESCAPING)));
        }
        special.extend(
            OPENS
                .iter()
                .filter_map(|&(number, flags)| match self.reads {
                    Watched::All => None,
                    Watched::AllButLoading => Some((
                        number,
                        among(flags, &[(O_RDONLY | O_CLOEXEC) as u32], ALLOW, ASK),
                    )),
                    Watched::InMarkedFolders if number == SYS_openat => {
                        // AT_FDCWD is above every descriptor, since the comparison is unsigned.
                        let bits = O_ACCMODE | O_CREAT | O_TRUNC | O_DIRECTORY;
                        let mut code = vec![arg(0, 0), jump(BPF_JGE, MARKED.start as u32, 2, 0)];
                        code.extend(without_bits(flags, bits));
                        Some((number, code))
                    }
                    Watched::InMarkedFolders => None,
                    Watched::None => {
                        Some((number, without_bits(flags, O_ACCMODE | O_CREAT | O_TRUNC)))
                    }
                }),
        );
        let mut program = vec![
            load(4),
            jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
            ret(SECCOMP_RET_KILL_PROCESS),
            load(0),
        ];
        search(&ranges(&allowed, special), &mut program);
        share_returns(&program)
    }

    fn for_fcntl(self) -> Code {
        let mut code = Vec::new();
        if matches!(self.reads, Watched::InMarkedFolders) {
            // A walk goes on with a copy of its folder's descriptor, which must be marked too.
            code.extend([
                arg(1, 0),
                jump(BPF_JEQ, F_DUPFD_CLOEXEC as u32, 1, 0),
                jump(BPF_JEQ, F_DUPFD as u32, 0, 3),
                arg(0, 0),
                jump(BPF_JGE, MARKED.start as u32, 0, 1),
                ret(ASK),
            ]);
        }
        code.extend(among(1, BARRED_FCNTLS, errno(EPERM), ALLOW));
        code
    }
}

/// A filter, as bubblewrap takes it, under which nothing can type into its terminal for the shell outside to run.
#[cfg(feature = "client")]
pub fn no_typing_filter() -> Vec<u8> {
    // ioctl's number here, for 32-bit programs, and for x32 ones. The other calls of those numbers take no such value.
    let numbers = [SYS_ioctl as u32, 54, 0x4000_0202];
    let tests = numbers
        .iter()
        .enumerate()
        .map(|(i, &number)| jump(BPF_JEQ, number, (numbers.len() - i) as u8, 0));
    let requests = among(1, &[TIOCSTI as u32, TIOCLINUX as u32], errno(EPERM), ALLOW);
    let program = [load(0)]
        .into_iter()
        .chain(tests)
        .chain([ret(ALLOW)])
        .chain(requests);
    program
        .flat_map(|step| {
            [
                &step.code.to_ne_bytes()[..],
                &[step.jt, step.jf],
                &step.k.to_ne_bytes(),
            ]
            .concat()
        })
        .collect()
}

/// A filter under which only `allowed` calls work.
#[cfg(feature = "client")]
pub(super) fn allowing_only(allowed: &[c_long]) -> Code {
    let numbers: Vec<_> = allowed.iter().map(|&number| number as u32).collect();
    let mut program = vec![
        load(4),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        ret(SECCOMP_RET_KILL_PROCESS),
        load(0),
    ];

    // `among` starts by loading an argument, and here it is the call's number that counts.
    program.extend(&among(0, &numbers, ALLOW, errno(EPERM))[1..]);
    program
}

/// Splits all call numbers into ranges, each with its first number and its code. x32 calls fall in the last.
fn ranges(allowed: &[c_long], mut special: Vec<(c_long, Code)>) -> Vec<(u32, Code)> {
    let mut plain = [Some(ASK); 512];
    allowed
        .iter()
        .for_each(|&number| plain[number as usize] = Some(ALLOW));
    special
        .iter()
        .for_each(|&(number, _)| plain[number as usize] = None);
    special.sort_by_key(|(number, _)| *number);
    let mut special = special.into_iter().map(|(_, code)| code);
    let starts =
        (0..plain.len()).filter(|&n| n == 0 || plain[n].is_none() || plain[n] != plain[n - 1]);
    starts
        .filter_map(|n| {
            Some((
                n as u32,
                plain[n]
                    .map(|action| vec![ret(action)])
                    .or_else(|| special.next())?,
            ))
        })
        .collect()
}

fn search(ranges: &[(u32, Code)], program: &mut Code) {
    if let [(_, code)] = ranges {
        return program.extend(code);
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    let branch = program.len();
    program.push(jump(BPF_JGE, high[0].0, 0, 0));
    search(low, program);
    program[branch].jt = (program.len() - branch - 1)
        .try_into()
        .expect("half of the filter fits one jump");
    search(high, program);
}

/// Moves every `ret` that is jumped to onto one copy at the end. Installing costs about a microsecond an instruction.
fn share_returns(program: &[sock_filter]) -> Code {
    let is = |class, at: usize| u32::from(program[at].code) & 7 == class;
    let is_moved = |at: usize| is(BPF_RET, at) && (is(BPF_RET, at - 1) || is(BPF_JMP, at - 1));
    let kept: Vec<_> = (0..program.len()).filter(|&at| !is_moved(at)).collect();
    let mut actions: Vec<_> = (0..program.len())
        .filter(|&at| is_moved(at))
        .map(|at| program[at].k)
        .collect();
    actions.sort_unstable();
    actions.dedup();
    let place = |at: usize| {
        kept.binary_search(&at)
            .unwrap_or_else(|_| kept.len() + actions.partition_point(|&k| k < program[at].k))
    };
    let relocated = kept.iter().map(|&at| {
        let distance = |old: u8| {
            u8::try_from(place(at + 1 + usize::from(old)) - place(at) - 1)
                .expect("the filter fits one jump")
        };
        let old = program[at];
        if is(BPF_JMP, at) {
            sock_filter {
                jt: distance(old.jt),
                jf: distance(old.jf),
                ..old
            }
        } else {
            old
        }
    });
    relocated.chain(actions.iter().copied().map(ret)).collect()
}

fn among(index: u32, values: &[u32], then: u32, otherwise: u32) -> Code {
    let tests = values
        .iter()
        .enumerate()
        .map(|(i, &value)| jump(BPF_JEQ, value, (values.len() - i) as u8, 0));
    [arg(index, 0)]
        .into_iter()
        .chain(tests)
        .chain([ret(otherwise), ret(then)])
        .collect()
}

fn without_bits(index: u32, bits: c_int) -> Code {
    vec![
        arg(index, 0),
        jump(BPF_JSET, bits as u32, 0, 1),
        ret(ASK),
        ret(ALLOW),
    ]
}

/// Loads the low (0) or high (4) half of an argument. Both architectures are little-endian.
fn arg(index: u32, half: u32) -> sock_filter {
    load(16 + 8 * index + half)
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn ret(action: u32) -> sock_filter {
    statement(BPF_RET | BPF_K, action)
}

fn errno(code: c_int) -> u32 {
    SECCOMP_RET_ERRNO | code as u32
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        jt,
        jf,
        ..statement(BPF_JMP | test | BPF_K, k)
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

#[cfg(test)]
mod tests {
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
        let (mut at, mut value) = (0, 0);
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
        let filter = Filter {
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
    fn only_listed_calls_pass_in_every_variant() {
        for bits in 0..16 {
            let filter = Filter {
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
