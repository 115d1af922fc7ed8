//! Has a stopped thread load or call the shim, and puts it back where it was.
//!
//! The job must go on whenever this process is killed. So a single write of the thread's registers starts the call,
//! the stub that it runs needs no help to finish, and no trap is left for anyone to catch.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use leakscan_protocol::AttachRequest;

use crate::Refusal;
use crate::arch::{self, Registers, SavedRegisters};
use crate::glibc::{Essentials, Glibc};
use crate::memory::Memory;
use crate::thread::StoppedThread;

const POLL: Duration = Duration::from_micros(500);
const LONGEST_CALL: Duration = Duration::from_secs(20);
/// glibc sends it to every thread for `setuid`, and waits for them with a lock that loading needs.
const SIGSETXID: u64 = 1 << 32;

/// glibc catches it only from the first `pthread_cancel` on.
const SIGCANCEL: u64 = 1 << 31;

/// What the stub is given, on the thread's stack. Room for the vector registers follows it,
/// unless they are among the saved ones.
///
/// The stub blocks signals, saves the vector registers, `errno` and the state of `dlerror`, and tries both locks.
/// If it gets them, it calls `function`, and `explain` too if the result is zero. Then it undoes all that, but for
/// the signals, and waits for `patience` before it restores those and the other registers by itself.
#[repr(C, align(64))]
pub struct CallFrame {
    /// The stub zeroes it when it begins to wait.
    pub is_running: u64,
    /// The stub sets it once it has the locks.
    pub was_called: u64,
    pub result: u64,
    /// What `explain` returned.
    pub explanation: u64,
    pub signals_to_block: u64,
    pub signals_blocked_before: u64,
    pub patience: libc::timespec,
    pub essentials: Essentials,
    /// Each of these two may be zero.
    pub second_lock: u64,
    pub explain: u64,
    pub function: u64,
    pub arguments: [u64; 2],
    pub saved: SavedRegisters,
    request: AttachRequest,
    path: [u8; libc::PATH_MAX as usize],
}

/// Where the stub and its [`CallFrame`] are in the process.
#[derive(Clone, Copy)]
pub struct StubPlace {
    pub code: u64,
    pub frame: u64,
}

/// What the thread is to do.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    Load(&'a Path),
    /// With the address of the shim's function for it.
    Request(u64, AttachRequest),
}

/// How a call went.
pub enum Outcome {
    /// It was not made, and may be tried again.
    NotNow,
    /// The reason that it failed, if it did and this process was in time to read it.
    Answered(Option<String>),
}

pub struct Call<'a> {
    pub pid: u32,
    pub memory: &'a Memory,
    pub glibc: &'a Glibc,
    pub task: Task<'a>,
    /// The signals for which the process has handlers.
    pub caught_signals: u64,
}

impl Call<'_> {
    /// The thread must be at a safe moment.
    pub fn make(&self, id: u32, mut thread: StoppedThread, registers: Registers) -> Result<Outcome, Refusal> {
        let Some((registers, saved)) = arch::save_thread(&mut thread, registers) else {
            return Ok(Outcome::NotNow);
        };
        let bytes = (size_of::<CallFrame>() + arch::vector_bytes()) as u64;
        let frame =
            (registers.stack_pointer() - arch::RED_ZONE - bytes) & !(align_of::<CallFrame>() as u64 - 1);
        // Nothing else is ever on the stack at that place with this value.
        let token = !frame;
        let place = StubPlace { code: self.glibc.stub, frame };
        self.write_stub()?;
        if self.write_frame(frame, token, saved).is_none()
            || thread.set_registers(registers.entering_stub(place)).is_err()
        {
            return Ok(Outcome::NotNow);
        }
        // The stub begins by blocking signals. One that comes before that must find the thread where it was.
        if !thread.run_to_system_call().unwrap_or(false) {
            let _ = thread.set_registers(registers);
            return Ok(Outcome::NotNow);
        }
        drop(thread);

        let field = |offset: usize| self.memory.read::<u64>(frame + offset as u64);
        let is_running = || field(offset_of!(CallFrame, is_running)) == Some(token);
        let deadline = Instant::now() + LONGEST_CALL;
        while is_running() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }

        let (mut thread, _) = StoppedThread::stop(self.pid, id)?.ok_or(Refusal::Ended)?;
        let stub = self.glibc.stub..self.glibc.stub + arch::stub().len() as u64;
        let is_stuck = is_running();
        if !is_stuck && !thread.registers().is_ok_and(|now| stub.contains(&now.instruction())) {
            return Ok(Outcome::Answered(None));
        }
        let blocked = field(offset_of!(CallFrame, signals_blocked_before)).ok_or(Refusal::Ended)?;
        if is_stuck {
            // If this fails, the stub does it.
            let _ = thread.set_blocked_signals(blocked);
            return Err(Refusal::Stuck);
        }
        arch::restore_thread(&mut thread, registers, blocked, place);
        let nonzero = |offset: usize| field(offset).filter(|value| *value != 0);
        let message = match self.task {
            _ if nonzero(offset_of!(CallFrame, was_called)).is_none() => return Ok(Outcome::NotNow),
            Task::Load(_) => nonzero(offset_of!(CallFrame, explanation)),
            Task::Request(..) => nonzero(offset_of!(CallFrame, result)),
        };
        Ok(Outcome::Answered(message.map(|address| self.memory.read_string(address))))
    }

    fn write_stub(&self) -> Result<(), Refusal> {
        let (stub, address) = (arch::stub(), self.glibc.stub);
        let is_there = self.memory.read_list::<u8>(address, stub.len()).ok_or(Refusal::Ended)? == stub;
        match is_there || self.memory.write(address, stub).is_some() {
            true => Ok(()),
            false => Err(Refusal::Failed("the kernel does not let leakscan write to its code".into())),
        }
    }

    fn write_frame(&self, address: u64, token: u64, saved: SavedRegisters) -> Option<()> {
        let glibc = self.glibc;
        let mut frame = CallFrame {
            is_running: token,
            was_called: 0,
            result: 0,
            explanation: 0,
            // Blocking a signal that the process ignores would make it interrupt another thread's wait.
            signals_to_block: (self.caught_signals | SIGCANCEL) & !SIGSETXID,
            signals_blocked_before: 0,
            patience: libc::timespec { tv_sec: 1, tv_nsec: 0 },
            essentials: glibc.essentials,
            second_lock: glibc.list_lock(),
            explain: glibc.dlerror,
            function: glibc.dlopen,
            arguments: [address + offset_of!(CallFrame, path) as u64, glibc.dlopen_flags],
            saved,
            request: AttachRequest::Detach,
            path: [0; _],
        };
        match self.task {
            Task::Load(path) => {
                let (path, room) =
                    (path.as_os_str().as_bytes(), &mut frame.path[..libc::PATH_MAX as usize - 1]);
                room.iter_mut().zip(path).for_each(|(slot, byte)| *slot = *byte);
            }
            Task::Request(function, request) => {
                let arguments = [address + offset_of!(CallFrame, request) as u64, 0];
                frame = CallFrame { second_lock: 0, explain: 0, function, arguments, request, ..frame };
            }
        }
        self.memory.write(address + size_of::<CallFrame>() as u64, &vec![0; arch::vector_bytes()])?;
        self.memory.write_value(address, &frame)
    }
}
