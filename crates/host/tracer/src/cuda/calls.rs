//! Makes a watched call, and tells the collector what it did.
//!
//! A call is reported only after it has succeeded. By then another thread may have been given the address
//! that it released, and may have reported that first. Serial numbers restore the order: a release takes
//! its number before the call, and everything else takes it after.

use core::ffi::{c_char, c_int, c_uint};
use core::mem::transmute;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU64};

use leakscan_protocol::{CudaChange, Event, MemoryKind, PinnedBlock, StackId};

use super::functions::{CudaArguments, CudaFunction, CudaStatus, Effect};
use super::providers::{self, DriverQuery};
use super::thunks;
use crate::arch::SavedCall;
use crate::stacks::StackWalk;
use crate::{session, sys, thread};

const SUCCESS: CudaStatus = 0;
/// The flag with which `cuMemHostRegister` registers a device's memory, not the host's.
const REGISTER_IO_MEMORY: usize = 4;
/// `CU_MEM_LOCATION_TYPE_HOST`, `HOST_NUMA` and `HOST_NUMA_CURRENT`.
const HOST_LOCATIONS: core::ops::RangeInclusive<u32> = 2..=4;
/// Which 32-bit word of a `CUmemAllocationProp` is the type of its location.
const LOCATION_WORD: usize = 2;

/// Taking a number both acquires and releases, so the numbers follow the order of the driver's own locks.
static SERIAL: AtomicU64 = AtomicU64::new(0);
/// `DEVICES` has a bit for each device that has had pinned memory. `HOST_HANDLES` says whether any handle
/// has been for host memory. They need no ordering, since the driver orders the call that sets them before
/// any call that depends on them.
static DEVICES: AtomicU64 = AtomicU64::new(0);
static HOST_HANDLES: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `real` must be the address of `function`, and the arguments must suit it.
pub unsafe fn call_and_report(function: CudaFunction, real: usize, arguments: CudaArguments) -> CudaStatus {
    type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> CudaStatus;
    let [a, b, c, d, e, f] = arguments;
    let began = SERIAL.fetch_add(1, AcqRel);
    // SAFETY: the caller's promise. A function ignores the registers that it has no use for.
    let status = unsafe { transmute::<usize, Real>(real)(a, b, c, d, e, f) };
    if status == SUCCESS && super::is_tracking() {
        let _errno = sys::KeepErrno::new();
        // SAFETY: the call succeeded with these arguments.
        unsafe { report_call(function.effect(), arguments, began) };
    }
    status
}

unsafe fn report_call(effect: Effect, [first, second, third, fourth, ..]: CudaArguments, began: u64) {
    let ended = SERIAL.fetch_add(1, AcqRel);
    let acquired = |change| session::emit_event(&Event::Cuda { serial: ended, change });
    let released = |change| session::emit_event(&Event::Cuda { serial: began, change });
    // SAFETY: it is called only where the first argument is where the result went.
    let result = || unsafe { (first as *const u64).as_ref() }.copied().unwrap_or(0);
    // SAFETY: it is called only where the third is properties, which the driver has read too.
    let location = || unsafe { *(third as *const u32).add(LOCATION_WORD) };
    let (subject, size) = (first as u64, second as u64);

    match effect {
        Effect::Allocate | Effect::AllocateSmall if result() != 0 => {
            let size = if effect == Effect::AllocateSmall { (size as c_uint).into() } else { size };
            acquired(CudaChange::Allocated { block: pinned_block(result(), size, MemoryKind::Pinned) });
        }
        Effect::Free => released(CudaChange::Freed { address: subject }),
        Effect::Register if third & REGISTER_IO_MEMORY == 0 => {
            acquired(CudaChange::Registered { block: pinned_block(subject, size, MemoryKind::Registered) });
        }
        Effect::Unregister => released(CudaChange::Unregistered { address: subject }),

        Effect::CreateHandle if HOST_LOCATIONS.contains(&location()) => {
            HOST_HANDLES.store(true, Relaxed);
            acquired(CudaChange::HandleCreated {
                handle: result(),
                size,
                stack: current_stack(MemoryKind::Pinned),
            });
        }
        Effect::RetainHandle | Effect::ReleaseHandle | Effect::Map | Effect::Unmap
            if !HOST_HANDLES.load(Relaxed) => {}
        Effect::RetainHandle => acquired(CudaChange::HandleRetained { handle: result() }),
        Effect::ReleaseHandle => released(CudaChange::HandleReleased { handle: subject }),
        Effect::Map => acquired(CudaChange::Mapped { address: subject, size, handle: fourth as u64 }),
        Effect::Unmap => released(CudaChange::Unmapped { address: subject, size }),

        Effect::CreateContext => acquired(CudaChange::ContextCreated { context: result() }),
        Effect::DestroyContext => released(CudaChange::ContextDestroyed { context: subject }),
        Effect::ResetDevice => released(CudaChange::DeviceReset { device: first as u32 }),
        Effect::MayResetDevice => {
            let used = (0..u64::BITS).filter(|device| DEVICES.load(Relaxed) >> device & 1 != 0);
            used.filter(|&device| is_reset(device))
                .for_each(|device| released(CudaChange::DeviceReset { device }));
        }

        // SAFETY: the first argument is a name, and the second is where its address went.
        Effect::LookUp | Effect::LookUpVersion => unsafe {
            let version = if effect == Effect::LookUp { u32::MAX } else { third as u32 };
            let function = CudaFunction::looked_up_as(sys::bytes_of(first as *const c_char), version);
            if let (Some(function), Some(found)) = (function, (second as *mut usize).as_mut()) {
                *found = thunks::wrap_in_thunk(function, *found);
            }
        },
        Effect::Allocate | Effect::AllocateSmall | Effect::Register | Effect::CreateHandle => {}
    }
}

fn current_stack(memory: MemoryKind) -> StackId {
    let _muted = thread::mute_recording();
    StackWalk::from_here().intern_stack(memory)
}

/// Describes a block with the calling thread's context, since destroying that context frees the block.
fn pinned_block(address: u64, size: u64, memory: MemoryKind) -> PinnedBlock {
    let (context, device) =
        (query_driver::<u64>(DriverQuery::CurrentContext), query_driver::<u32>(DriverQuery::CurrentDevice));
    DEVICES.fetch_or(1u64.checked_shl(device).unwrap_or(0), Relaxed);
    PinnedBlock { address, size, stack: current_stack(memory), context, device }
}

/// Zero if the driver does not say.
fn query_driver<T: Default>(query: DriverQuery) -> T {
    let mut answer = T::default();
    if let Some(function) = providers::query_address(query) {
        // SAFETY: both queries take a pointer to their answer, and change nothing else.
        unsafe { transmute::<usize, unsafe extern "C" fn(*mut T) -> CudaStatus>(function)(&mut answer) };
    }
    answer
}

/// Whether the device's primary context is known to be gone.
fn is_reset(device: u32) -> bool {
    type GetState = unsafe extern "C" fn(u32, *mut c_uint, *mut c_int) -> CudaStatus;
    let (mut flags, mut active) = (0, 1);
    providers::query_address(DriverQuery::PrimaryContextState).is_some_and(|function| {
        // SAFETY: that is the query's type, and it changes nothing.
        unsafe {
            transmute::<usize, GetState>(function)(device, &mut flags, &mut active) == SUCCESS && active == 0
        }
    })
}

/// Makes the call that an exported CUDA function received. Returns the address for its stub to jump
/// to, which is that of a function that returns the status.
///
/// # Safety
/// `call` was saved by the stub of `function`.
pub unsafe fn handle_exported_call(function: CudaFunction, call: &mut SavedCall) -> usize {
    let status = match providers::linked_address(function, call.return_address) {
        // SAFETY: the provider defines this function, and the arguments are the caller's.
        Some(real) => unsafe { call_and_report(function, real, call.arguments) },
        None => function.status_without_driver(),
    };
    call.answer_with(status)
}
