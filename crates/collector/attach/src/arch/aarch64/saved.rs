//! A thread's state during a call, on aarch64.
//!
//! No instruction here can jump far without a register to spare. Only the kernel can set them all at once, so the
//! state is kept as the frame of a signal, for `rt_sigreturn`.

use std::fs;
use std::mem::offset_of;

use nix::unistd::Pid;

use super::Registers;
use super::registers::{CALL_NUMBER, read_register_set};
use super::stub::signal_return_offset;
use super::waits::{is_handler_due, with_time_out_kept};
use crate::call::StubPlace;
use crate::status::Status;
use crate::thread::StoppedThread;

/// A function may use this much below its stack pointer.
pub const RED_ZONE: u64 = 0;

const NT_PRFPREG: usize = 2;
const NT_ARM_SVE: usize = 0x405;
const NT_ARM_SSVE: usize = 0x40b;
const NT_ARM_ZA: usize = 0x40c;
/// Each of the last three sets begins with a header, and so does each record in a signal's frame.
const HEADER_BYTES: usize = 16;
const RECORDS_BYTES: usize = 4096;
const SIMD_BYTES: usize = 32 * 16;

/// What the stub needs to restore the thread by itself. It is laid out as the kernel's `rt_sigframe`.
#[repr(C, align(16))]
pub struct SavedRegisters {
    /// The kernel would describe the signal here, and never reads that. This word is 1 if the thread is at a
    /// `restart_syscall`, which `rt_sigreturn` would make fail.
    pub(super) is_restarting: u64,
    unread: [u64; 17],
    /// The stub fills in these two.
    pub(super) signal_stack: [u64; 3],
    pub(super) blocked: u64,
    padding: [u64; 17],
    pub(super) general: libc::user_regs_struct,
    alignment: u64,
    /// One for the SIMD registers, one for those of SVE if they are in use, and then zeroes.
    pub(super) records: [u8; RECORDS_BYTES],
}

const _: () = {
    let (context, machine) = (size_of::<libc::siginfo_t>(), offset_of!(libc::ucontext_t, uc_mcontext));
    assert!(offset_of!(SavedRegisters, signal_stack) == context + offset_of!(libc::ucontext_t, uc_stack));
    assert!(offset_of!(SavedRegisters, blocked) == context + offset_of!(libc::ucontext_t, uc_sigmask));
    assert!(offset_of!(SavedRegisters, general) == context + machine + offset_of!(libc::mcontext_t, regs));
    assert!(size_of::<SavedRegisters>() == context + size_of::<libc::ucontext_t>());
};

/// The registers to put back, and the stub's copy. None if the thread cannot be saved at this moment.
pub fn save_thread(thread: &mut StoppedThread, registers: Registers) -> Option<(Registers, SavedRegisters)> {
    let registers = with_time_out_kept(thread, registers).filter(|_| !uses_matrices(thread.id))?;
    let mut records = simd_record(thread.id)?;
    // A system call discards what SVE has beyond the SIMD registers.
    if !registers.is_at_call {
        records.extend(sve_record(thread.id).unwrap_or_default());
    }
    // The last header is empty. Vectors of up to 512 bits leave room for it.
    (records.len() + HEADER_BYTES <= RECORDS_BYTES).then(|| records.resize(RECORDS_BYTES, 0))?;
    let is_restarting =
        registers.is_at_call && registers.general.regs[CALL_NUMBER] as i64 == libc::SYS_restart_syscall;
    let saved = SavedRegisters {
        is_restarting: is_restarting.into(),
        unread: [0; _],
        signal_stack: [0; _],
        blocked: 0,
        padding: [0; _],
        general: registers.general,
        alignment: 0,
        records: records.try_into().ok()?,
    };
    Some((registers, saved))
}

/// Ends the stub's wait, and gives the thread back its `blocked` signals. If a step fails, the stub does the rest.
pub fn restore_thread(thread: &mut StoppedThread, registers: Registers, blocked: u64, stub: StubPlace) {
    if !registers.is_at_call {
        // The stub's own system calls have discarded the registers of SVE.
        let code = stub.code + signal_return_offset();
        let _ = thread.set_registers(registers.entering_stub(StubPlace { code, ..stub }));
    } else if Status::read(thread.id).is_some_and(|status| is_handler_due(thread, &status, blocked)) {
        // The handler must interrupt the wait, and not run before it. Only in this rare case are there a few
        // microseconds in which the signals would stay blocked if this process were killed.
        if thread.set_registers(registers).is_ok() {
            let _ = thread.is_undisturbed() && thread.run_to_system_call().is_ok();
            let _ = thread.set_blocked_signals(blocked);
        }
    } else {
        let _ = thread.set_blocked_signals(blocked).and_then(|()| thread.set_registers(registers));
    }
}

/// The room that the stub needs for the floating-point and vector registers, beyond [`SavedRegisters`].
pub fn vector_bytes() -> usize {
    0
}

/// With a guarded control stack, the stub's return would fault.
pub fn has_shadow_stack(status: &Status) -> bool {
    const HWCAP_GCS: usize = 1 << 32;
    let is_shadow_stack =
        |line: &str| line.starts_with("VmFlags:") && line.split(' ').any(|flag| flag == "ss");
    rustix::param::linux_hwcap().0 & HWCAP_GCS != 0
        && fs::read(format!("/proc/{}/smaps", status.number("Pid")))
            .is_ok_and(|areas| String::from_utf8_lossy(&areas).lines().any(is_shadow_stack))
}

fn record(magic: u32, rest: &[&[u8]]) -> Vec<u8> {
    let rest = rest.concat();
    let size = (2 * size_of::<u32>() + rest.len()).next_multiple_of(HEADER_BYTES);
    let mut record = [&magic.to_ne_bytes()[..], &(size as u32).to_ne_bytes(), &rest].concat();
    record.resize(size, 0);
    record
}

/// The kernel's `fpsimd_context`, which has the status and control registers before the vectors.
fn simd_record(thread: Pid) -> Option<Vec<u8>> {
    const MAGIC: u32 = 0x4650_8001;
    let mut set = [0; SIMD_BYTES + 2 * size_of::<u32>()];
    read_register_set(thread, NT_PRFPREG, &mut set)
        .then(|| record(MAGIC, &[&set[SIMD_BYTES..], &set[..SIMD_BYTES]]))
}

/// The kernel's `sve_context` with the registers. None if they are not in use.
fn sve_record(thread: Pid) -> Option<Vec<u8>> {
    const MAGIC: u32 = 0x5356_4501;
    let length = vector_length(thread, NT_ARM_SVE)?;
    // 32 vectors, and 17 predicates with a bit for each byte of a vector.
    let bytes = 32 * usize::from(length) + 17 * usize::from(length) / 8;
    let mut set = vec![0; HEADER_BYTES + bytes.next_multiple_of(HEADER_BYTES)];
    read_register_set(thread, NT_ARM_SVE, &mut set)
        .then(|| record(MAGIC, &[&length.to_ne_bytes(), &[0; 6], &set[HEADER_BYTES..][..bytes]]))
}

/// In bytes, from the kernel's `user_sve_header`. None unless that set holds scalable vectors.
fn vector_length(thread: Pid, set: usize) -> Option<u16> {
    const HAS_SCALABLE_VECTORS: u8 = 1;
    let mut header = [0; HEADER_BYTES];
    (read_register_set(thread, set, &mut header) && header[12] & HAS_SCALABLE_VECTORS != 0)
        .then(|| u16::from_ne_bytes([header[8], header[9]]))
}

/// Whether it is in the streaming mode of SME, or has a matrix. Ordinary functions cannot be called then.
fn uses_matrices(thread: Pid) -> bool {
    let mut header = [0; HEADER_BYTES];
    let has_matrix = read_register_set(thread, NT_ARM_ZA, &mut header)
        && header.first_chunk().is_some_and(|size| u32::from_ne_bytes(*size) as usize > HEADER_BYTES);
    has_matrix || vector_length(thread, NT_ARM_SSVE).is_some()
}
