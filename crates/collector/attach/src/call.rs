//! Has a stopped thread call the shim, and puts it back where it was.
//!
//! The job must go on whenever this process is killed. So a single write of the thread's registers starts the call,
//! the stub that it runs needs no help to finish, and no trap is left for anyone to catch.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use leakscan_protocol::{ATTACH_ENTRY, AttachRequest};

use crate::Refusal;
use crate::arch::{self, Registers, SavedRegisters};
use crate::glibc::{Functions, Glibc};
use crate::memory::Memory;
use crate::thread::StoppedThread;

const POLL: Duration = Duration::from_micros(500);
const LONGEST_CALL: Duration = Duration::from_secs(20);
/// glibc sends it to every thread for `setuid`, and waits for them with a lock that loading needs.
const SIGSETXID: u64 = 1 << 32;

/// The values of [`CallFrame::outcome`].
pub const LOADER_BUSY: u64 = 1;
pub const NOT_LOADED: u64 = 2;
pub const CALLED: u64 = 3;

/// What the stub is given, on the thread's stack. Room for the vector registers follows it.
#[repr(C, align(64))]
pub struct CallFrame {
    /// The stub zeroes it when only the registers are left to restore.
    pub is_running: u64,
    pub outcome: u64,
    /// The address of a reason, or zero.
    pub message: u64,
    pub signals_to_block: u64,
    pub signals_blocked_before: u64,
    /// How long the stub then waits to be restored, before it does that itself.
    pub patience: libc::timespec,
    pub functions: Functions,
    pub saved: SavedRegisters,
    pub request: AttachRequest,
    pub entry: [u8; 32],
    pub path: [u8; libc::PATH_MAX as usize],
}

/// How a call went.
pub enum Outcome {
    /// It was not made, and may be tried again.
    NotNow,
    /// The shim's reason for failing, if it gave one and this process was in time to read it.
    Answered(Option<String>),
}

pub struct Call<'a> {
    pub pid: u32,
    pub memory: &'a Memory,
    pub glibc: &'a Glibc,
    pub shim: &'a Path,
    pub request: AttachRequest,
    /// The signals for which the process has handlers.
    pub caught_signals: u64,
}

fn terminated<const N: usize>(text: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| text.get(index).copied().filter(|_| index < N - 1).unwrap_or(0))
}

impl Call<'_> {
    /// The thread must be at a safe moment.
    pub fn make(&self, id: u32, mut thread: StoppedThread, registers: Registers) -> Result<Outcome, Refusal> {
        let bytes = (size_of::<CallFrame>() + arch::vector_bytes()) as u64;
        let frame =
            (registers.stack_pointer() - arch::RED_ZONE - bytes) & !(align_of::<CallFrame>() as u64 - 1);
        // Nothing else is ever on the stack at that place with this value.
        let token = !frame;
        self.write_stub()?;
        if self.write_frame(frame, token, &registers).is_none()
            || thread.set_registers(registers.entering_stub(self.glibc.stub, frame)).is_err()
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

        let thread = StoppedThread::stop(self.pid, id)?.ok_or(Refusal::Ended)?;
        let stub = self.glibc.stub..self.glibc.stub + arch::stub().len() as u64;
        let is_stuck = is_running();
        if !is_stuck && !thread.registers().is_ok_and(|now| stub.contains(&now.instruction())) {
            return Ok(Outcome::Answered(None));
        }
        let blocked = field(offset_of!(CallFrame, signals_blocked_before)).ok_or(Refusal::Ended)?;
        // If either fails, the stub does it.
        let is_unblocked = thread.set_blocked_signals(blocked).is_ok();
        if is_stuck {
            return Err(Refusal::Stuck);
        }
        if is_unblocked {
            let _ = thread.set_registers(registers);
        }
        let message = field(offset_of!(CallFrame, message)).filter(|address| *address != 0);
        let message = message.map(|address| self.memory.read_string(address));
        match field(offset_of!(CallFrame, outcome)) {
            Some(CALLED) => Ok(Outcome::Answered(message)),
            Some(NOT_LOADED) => {
                Err(Refusal::NotLoaded(message.unwrap_or_else(|| "its glibc does not say why".into())))
            }
            _ => Ok(Outcome::NotNow),
        }
    }

    fn write_stub(&self) -> Result<(), Refusal> {
        let (stub, address) = (arch::stub(), self.glibc.stub);
        let is_there = self.memory.read_list::<u8>(address, stub.len()).ok_or(Refusal::Ended)? == stub;
        match is_there || self.memory.write(address, stub).is_some() {
            true => Ok(()),
            false => Err(Refusal::Failed("the kernel does not let leakscan write to its code".into())),
        }
    }

    fn write_frame(&self, address: u64, token: u64, registers: &Registers) -> Option<()> {
        let frame = CallFrame {
            is_running: token,
            outcome: LOADER_BUSY,
            message: 0,
            // Blocking a signal that the process ignores would make it interrupt another thread's wait.
            signals_to_block: self.caught_signals & !SIGSETXID,
            signals_blocked_before: 0,
            patience: libc::timespec { tv_sec: 1, tv_nsec: 0 },
            functions: self.glibc.functions,
            saved: registers.saved_for_stub(),
            request: self.request,
            entry: terminated(ATTACH_ENTRY.to_bytes()),
            path: terminated(self.shim.as_os_str().as_bytes()),
        };
        self.memory.write(address + size_of::<CallFrame>() as u64, &vec![0; arch::vector_bytes()])?;
        self.memory.write_value(address, &frame)
    }
}
