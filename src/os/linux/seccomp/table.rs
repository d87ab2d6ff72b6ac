//! A rule for each call's number, assembled into a program.
//!
//! It is assembled here because seccompiler has no "notify" action, and because a search over
//! ranges installs several times faster than a chain of comparisons.

use libc::{BPF_JGE, BPF_JMP, BPF_RET, c_long, sock_filter};

use super::bpf::{ALLOW, ASK, Code, class, errno, jump, load_native_number, ret};

/// The last entry has no rule, and so asks. It stands for every higher number too, which takes in
/// the calls of later kernels and those of x32.
const NUMBERS: usize = 512;

pub struct Table([Rule; NUMBERS]);

enum Rule {
    Always(u32),
    /// Code that looks at the arguments, and ends in a return whichever way it goes.
    Inspect(Code),
}

/// Numbers that share their code, from `first` up to the next range.
struct Range {
    first: u32,
    code: Code,
}

impl Table {
    pub fn asking_about_all() -> Table {
        Table([const { Rule::Always(ASK) }; NUMBERS])
    }

    pub fn allow(&mut self, numbers: &[c_long]) {
        for &number in numbers {
            self.0[number as usize] = Rule::Always(ALLOW);
        }
    }

    pub fn fail(&mut self, numbers: &[c_long], error: i32) {
        for &number in numbers {
            self.inspect(number, vec![ret(errno(error))]);
        }
    }

    pub fn inspect(&mut self, number: c_long, code: Code) {
        self.0[number as usize] = Rule::Inspect(code);
    }

    pub fn assemble(self) -> Code {
        let mut program = load_native_number();
        add_search(&mut program, &self.ranges());
        share_returns(&program)
    }

    fn ranges(self) -> Vec<Range> {
        let mut ranges = Vec::new();
        let mut running = None;

        for (first, rule) in (0..).zip(self.0) {
            match rule {
                Rule::Always(action) if running == Some(action) => {}
                Rule::Always(action) => {
                    running = Some(action);
                    ranges.push(Range {
                        first,
                        code: vec![ret(action)],
                    });
                }
                Rule::Inspect(code) => {
                    running = None;
                    ranges.push(Range { first, code });
                }
            }
        }
        ranges
    }
}

/// A binary search for the range that holds the loaded number.
fn add_search(program: &mut Code, ranges: &[Range]) {
    if let [only] = ranges {
        program.extend(&only.code);
        return;
    }

    let (low, high) = ranges.split_at(ranges.len() / 2);
    let branch = program.len();
    program.push(jump(BPF_JGE, high[0].first, 0, 0));

    add_search(program, low);
    let skipped = program.len() - branch - 1;
    program[branch].jt = skipped
        .try_into()
        .expect("half of the filter fits one jump");
    add_search(program, high);
}

/// Moves every `ret` that is only jumped to onto one copy at the end. Installing costs about a
/// microsecond an instruction.
fn share_returns(program: &[sock_filter]) -> Code {
    let (moved, kept): (Vec<_>, Vec<_>) =
        (0..program.len()).partition(|&at| is_only_jumped_to(program, at));

    let mut actions: Vec<_> = moved.into_iter().map(|at| program[at].k).collect();
    actions.sort_unstable();
    actions.dedup();

    let new_place = |old: usize| match kept.binary_search(&old) {
        Ok(place) => place,
        Err(_) => kept.len() + actions.partition_point(|&action| action < program[old].k),
    };
    let new_distance = |from: usize, distance: u8| {
        let target = new_place(from + 1 + usize::from(distance));
        u8::try_from(target - new_place(from) - 1).expect("the filter fits one jump")
    };

    let mut shared = Vec::with_capacity(kept.len() + actions.len());
    for &at in &kept {
        let mut instruction = program[at];
        if class(instruction) == BPF_JMP {
            instruction.jt = new_distance(at, instruction.jt);
            instruction.jf = new_distance(at, instruction.jf);
        }
        shared.push(instruction);
    }
    shared.extend(actions.iter().copied().map(ret));
    shared
}

fn is_only_jumped_to(program: &[sock_filter], at: usize) -> bool {
    class(program[at]) == BPF_RET && matches!(class(program[at - 1]), BPF_RET | BPF_JMP)
}
