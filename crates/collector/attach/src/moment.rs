//! Decides whether a thread could load a library where it is.
//!
//! It could not inside the allocator, the loader or the rest of the C library, where it may hold a lock that
//! loading takes, nor in code that one of those has called, as a signal handler or a constructor is. The exception
//! is a thread that only waits there for something outside itself.

use std::fs;
use std::ops::Range;

use foldhash::HashMap;
use leakscan_symbols::{CallFrames, ReturnAddress};

use crate::arch::{self, Registers};
use crate::glibc::is_part_of_glibc;
use crate::memory::{Area, Memory};
use crate::module::Module;

const MAX_FRAMES: usize = 4096;
/// What loading and attaching may use, with a wide margin.
const STACK_NEEDED: u64 = 128 << 10;
/// The C library waits in the same way under its own locks, as `setuid` does. These hold none.
const UNTIMED_WAITS: [&str; 6] = [
    "syscall",
    "pthread_cond_wait",
    "pthread_join",
    "__pthread_timedjoin_ex",
    "pthread_barrier_wait",
    "sem_wait",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Code {
    /// The C library, less the loader.
    Libc,
    /// The loader, a library that provides `malloc`, or the shim.
    Locking,
    /// A program with an allocator inside, which cannot be told from the rest of it.
    Mixed,
    Other,
}

/// A system call with its first arguments.
#[derive(Clone, Copy)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 4],
}

impl SystemCall {
    fn futex_command(self) -> Option<i32> {
        let flags = libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME;
        (self.number == libc::SYS_futex).then_some(self.arguments[1] as i32 & !flags)
    }

    fn is_untimed_futex_wait(self) -> bool {
        self.futex_command() == Some(libc::FUTEX_WAIT) && self.arguments[3] == 0
    }

    /// Whether a stop could make it return after a part of its bytes.
    fn is_long_transfer(self) -> bool {
        match self.number {
            libc::SYS_write => self.arguments[2] > libc::PIPE_BUF as u64,
            libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendfile => true,
            libc::SYS_recvfrom | libc::SYS_recvmsg => !self.is_plain_wait(),
            _ => false,
        }
    }

    /// Whether it only waits, has done nothing when it is interrupted, and is none that a lock is held across.
    fn is_plain_wait(self) -> bool {
        const CONTENDED: u32 = 2;
        let [_, _, third, fourth] = self.arguments;
        let takes_all = |flags: u64| flags as i32 & libc::MSG_WAITALL != 0;
        match self.number {
            // That is how a thread waits for a mutex, which may be one of several that it needs.
            libc::SYS_futex if self.is_untimed_futex_wait() => third as u32 != CONTENDED,
            libc::SYS_futex => {
                matches!(self.futex_command(), Some(libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET))
            }
            libc::SYS_recvfrom => !takes_all(fourth),
            libc::SYS_recvmsg => !takes_all(third),
            libc::SYS_read | libc::SYS_readv | libc::SYS_accept | libc::SYS_accept4 => true,
            libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => true,
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => true,
            libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => true,
            number => arch::OLDER_WAITS.contains(&number),
        }
    }
}

/// What a thread is doing, as far as that shows without stopping it.
#[derive(Eq, Hash, PartialEq)]
pub enum Activity {
    /// With the kernel's description of where.
    Waiting(String),
    Running,
    /// A stop could cut its call short.
    Transferring,
    /// In any other call.
    Blocked,
}

impl Activity {
    pub fn of_thread(pid: u32, id: u32) -> Self {
        let line = fs::read_to_string(format!("/proc/{pid}/task/{id}/syscall")).unwrap_or_default();
        let mut words = line.split_whitespace();
        let Some(number) = words.next().and_then(|word| word.parse().ok()) else { return Self::Running };
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let call = SystemCall { number, arguments: std::array::from_fn(|_| argument().unwrap_or(0)) };
        match call.is_plain_wait() {
            true => Self::Waiting(line),
            false if call.is_long_transfer() => Self::Transferring,
            false => Self::Blocked,
        }
    }

    /// Whether a thread that does this must not be stopped while it runs, since it may be about to do it again.
    pub fn is_fragile(&self) -> bool {
        match self {
            Self::Waiting(line) => {
                arch::FRAGILE_WAITS.iter().any(|number| line.starts_with(&format!("{number} ")))
            }
            activity => *activity == Self::Transferring,
        }
    }
}

struct KnownModule {
    code: Code,
    tables: CallFrames,
    /// Its functions among [`UNTIMED_WAITS`].
    waits: Vec<Range<u64>>,
}

#[derive(Clone, Copy)]
struct Frame {
    code: Code,
    is_untimed_wait: bool,
}

/// Reads the stacks of one process, as long as its libraries stay the same.
pub struct StackReader<'a> {
    memory: &'a Memory,
    areas: &'a [Area],
    /// By the position of each module's first area.
    modules: HashMap<usize, Option<KnownModule>>,
}

impl<'a> StackReader<'a> {
    pub fn new(memory: &'a Memory, areas: &'a [Area]) -> Self {
        Self { memory, areas, modules: HashMap::default() }
    }

    pub fn is_safe_moment(&mut self, registers: &Registers) -> bool {
        let Some(frames) = self.walk_stack(registers) else { return false };
        let called = frames.iter().take_while(|frame| frame.code == Code::Libc).last();
        let is_known =
            |call: &SystemCall| !call.is_untimed_futex_wait() || called.is_none_or(|it| it.is_untimed_wait);
        let is_waiting = registers.interrupted_call().filter(is_known).is_some_and(SystemCall::is_plain_wait);
        let kinds: Vec<Code> = frames.iter().map(|frame| frame.code).collect();
        are_frames_safe(&kinds, is_waiting) && self.has_room(registers.stack_pointer())
    }

    fn area_at(&self, address: u64) -> Option<usize> {
        let index = self.areas.partition_point(|area| area.range.end <= address);
        self.areas.get(index)?.range.contains(&address).then_some(index)
    }

    /// A coroutine's stack may lie anywhere, so only the main one and those above a guard page have a known end.
    fn has_room(&self, stack_pointer: u64) -> bool {
        let Some([.., below, stack]) = self.area_at(stack_pointer).map(|index| &self.areas[..=index]) else {
            return false;
        };
        // From glibc 2.42 the guard is a page of the stack's own area, which only a read shows.
        let is_guarded = !below.is_accessible && below.range.end == stack.range.start
            || self.memory.read::<u8>(stack.range.start).is_none();
        let is_usable = |lowest: u64| {
            lowest >= stack.range.start
                && self.memory.read_list::<u8>(lowest, STACK_NEEDED as usize).is_some()
        };
        stack.name == "[stack]" || is_guarded && is_usable(stack_pointer.saturating_sub(STACK_NEEDED))
    }

    fn module_at(&mut self, address: u64) -> Option<&mut KnownModule> {
        let below = &self.areas[..=self.area_at(address)?];
        let code = below.last().filter(|area| area.is_code && area.name.starts_with('/'))?;
        let first = below.iter().rposition(|area| area.offset == 0 && area.name == code.name)?;
        let read = || {
            let module = Module::at(self.memory, &below[first])?;
            let defines = |name| module.find_symbol(name).is_some();
            let kind = match is_part_of_glibc(code) {
                true if defines("_rtld_global") => Code::Locking,
                true => Code::Libc,
                false if !defines("malloc") => Code::Other,
                false if module.has_interpreter() => Code::Mixed,
                false => Code::Locking,
            };
            let waits = UNTIMED_WAITS.iter().filter(|_| kind == Code::Libc);
            let waits = waits.filter_map(|name| module.find_versions(name)).flatten().collect();
            Some(KnownModule { code: kind, tables: module.call_frames()?, waits })
        };
        self.modules.entry(first).or_insert_with(read).as_mut()
    }

    /// Innermost first. None unless the walk reaches the thread's start, which it does not from a signal handler.
    fn walk_stack(&mut self, registers: &Registers) -> Option<Vec<Frame>> {
        let (mut values, mut instruction, mut frames) =
            (registers.by_dwarf_number(), registers.instruction(), Vec::new());
        while frames.len() < MAX_FRAMES {
            let KnownModule { code, tables, waits } = self.module_at(instruction)?;
            frames.push(Frame {
                code: *code,
                is_untimed_wait: waits.iter().any(|it| it.contains(&instruction)),
            });
            let rule = tables.rule_at(instruction)?;
            let top =
                values.get(usize::from(rule.top.0)).and_then(|base| base.checked_add_signed(rule.top.1));
            let return_address = match rule.return_address {
                ReturnAddress::Saved(offset) => self.memory.read(top?.wrapping_add_signed(offset))?,
                // Every outer frame has made a call, which overwrote that register.
                ReturnAddress::InRegister => values[arch::LINK_REGISTER.filter(|_| frames.len() == 1)?],
                ReturnAddress::None => return Some(frames),
            };
            let top = top?;
            for (number, offset) in rule.saved {
                if let Some(value) = values.get_mut(usize::from(number)) {
                    *value = self.memory.read(top.wrapping_add_signed(offset))?;
                }
            }
            values[arch::STACK_POINTER] = top;
            instruction = arch::without_signature(return_address).wrapping_sub(1);
        }
        None
    }
}

fn are_frames_safe(frames: &[Code], is_waiting: bool) -> bool {
    let count_libc =
        |frames: &mut dyn Iterator<Item = &Code>| frames.take_while(|code| **code == Code::Libc).count();
    // A thread begins in the C library, which a program enters through its own `_start`.
    let Some((_, inner)) = frames.split_last() else { return false };
    let called = &inner[..inner.len() - count_libc(&mut inner.iter().rev())];
    let own = if is_waiting { &called[count_libc(&mut called.iter())..] } else { called };
    !own.is_empty() && own.iter().all(|code| *code == Code::Other || is_waiting && *code == Code::Mixed)
}

#[cfg(test)]
mod tests {
    use super::Code::*;
    use super::*;

    #[test]
    fn only_the_threads_own_code_and_a_wait_that_it_calls_are_safe() {
        let safe_when = |inner: &[Code]| {
            [false, true]
                .map(|is_waiting| are_frames_safe(&[inner, &[Libc, Libc, Other]].concat(), is_waiting))
        };
        assert_eq!(safe_when(&[Other, Other]), [true, true]);
        assert_eq!(safe_when(&[Libc, Libc, Other]), [false, true]);
        assert_eq!(safe_when(&[Libc, Mixed]), [false, true]);
        assert_eq!(safe_when(&[Mixed]), [false, true]);
        // Inside an allocator; in a constructor; in a handler that `fork` or `exit` calls; before `main`.
        for frames in
            [&[Libc, Locking, Other][..], &[Other, Locking, Libc, Other], &[Libc, Other, Libc, Other], &[]]
        {
            assert_eq!(safe_when(frames), [false, false], "{frames:?}");
        }
    }

    #[test]
    fn a_wait_for_a_mutex_or_for_all_of_a_message_is_not_plain() {
        let futex = |command: i32, value| SystemCall {
            number: libc::SYS_futex,
            arguments: [8, (command | libc::FUTEX_PRIVATE_FLAG) as u64, value, 0],
        };
        let receive =
            |flags: i32| SystemCall { number: libc::SYS_recvfrom, arguments: [3, 8, 100, flags as u64] };
        assert!(
            [futex(libc::FUTEX_WAIT_BITSET, 2), futex(libc::FUTEX_WAIT, 0), receive(0)]
                .into_iter()
                .all(SystemCall::is_plain_wait)
        );
        assert!(
            ![futex(libc::FUTEX_WAIT, 2), futex(libc::FUTEX_LOCK_PI, 0), receive(libc::MSG_WAITALL)]
                .into_iter()
                .any(SystemCall::is_plain_wait)
        );
    }
}
