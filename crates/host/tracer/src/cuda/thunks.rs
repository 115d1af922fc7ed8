//! Thunks: functions that are handed out in place of the pointers that a look-up returns, and that report
//! each call.
//!
//! Each real pointer gets a thunk of its own. One thunk for each name would loop for ever in TensorFlow,
//! whose own `cuMemHostAlloc` calls the driver's.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leakscan_protocol::{Event, NoticeKind};

use super::functions::{CudaFunction, CudaStatus};
use super::{GAVE_UP, calls, providers};
use crate::session;

type Thunk = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> CudaStatus;

const FUNCTION_SHIFT: u32 = 56;
const GROUP: usize = 16;

macro_rules! thunks {
    ($($group:literal)*) => { [$(thunks!($group: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    ($group:literal: $($member:literal)*) => { [$(thunk::<{ $group * GROUP + $member }>),*] };
}

static THUNKS: [[Thunk; GROUP]; 8] = thunks!(0 1 2 3 4 5 6 7);

/// A function and its real address, written once. Whoever calls a thunk got it from the thread that
/// wrote or read its slot, so no ordering is needed.
static SLOTS: [AtomicUsize; GROUP * 8] = [const { AtomicUsize::new(0) }; _];

unsafe extern "C" fn thunk<const SLOT: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> CudaStatus {
    // SAFETY: the arguments are the caller's.
    unsafe { call_slot(SLOTS[SLOT].load(Relaxed), [a, b, c, d, e, f]) }
}

#[inline(never)]
unsafe fn call_slot(slot: usize, arguments: [usize; 6]) -> CudaStatus {
    let function = CudaFunction::ALL[(slot >> FUNCTION_SHIFT) % CudaFunction::ALL.len()];
    // SAFETY: `wrap_in_thunk` stored this function's address.
    unsafe { calls::call_and_report(function, slot & ((1 << FUNCTION_SHIFT) - 1), arguments) }
}

/// What to hand out in place of `real`.
pub fn wrap_in_thunk(function: CudaFunction, real: usize) -> usize {
    if real == 0 || !super::is_tracking() || providers::is_in_shim(real) {
        return real;
    }
    thunk_for(function, real)
}

/// The thunk that calls `real`, or `real` itself if none is left.
pub fn thunk_for(function: CudaFunction, real: usize) -> usize {
    let wanted = (function as usize) << FUNCTION_SHIFT | real;
    for (slot, &thunk) in SLOTS.iter().zip(THUNKS.as_flattened()) {
        if slot.compare_exchange(0, wanted, Relaxed, Relaxed).err().is_none_or(|held| held == wanted) {
            return thunk as usize;
        }
    }
    // Tracking stops altogether, since seeing allocations without their frees would report false leaks.
    GAVE_UP.store(true, Relaxed);
    let text = b"CUDA was loaded at too many addresses, so pinned memory was no longer followed.";
    session::emit_event(&Event::Notice { kind: NoticeKind::Information, text });
    real
}
