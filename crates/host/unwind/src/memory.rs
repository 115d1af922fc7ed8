//! The memory that a walk reads: the thread's own stack if its bounds are known, else probed pages.

use leakscan_loader::Probed;

/// The addresses of a thread's stack. Everything from the stack pointer up to `high` must be readable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackBounds {
    /// The lowest address that the stack may grow to.
    pub low: u64,
    /// Just past its highest address.
    pub high: u64,
}

impl StackBounds {
    /// With these bounds a walk costs a system call for each page of stack, and reuses nothing.
    pub const UNKNOWN: Self = Self { low: 0, high: 0 };
}

pub(crate) trait ReadMemory {
    fn read(&mut self, address: u64) -> Option<u64>;
}

/// The part of this thread's stack that is in use.
pub(crate) struct LiveStack {
    sp: u64,
    /// The distance from `sp` to the last word.
    reach: u64,
}

impl LiveStack {
    #[inline(always)]
    pub fn new(sp: u64, bounds: StackBounds) -> Option<Self> {
        let reach = bounds.high.checked_sub(sp)?.checked_sub(8)?;
        (sp >= bounds.low).then_some(Self { sp, reach })
    }

    #[inline(always)]
    pub fn sp(&self) -> u64 {
        self.sp
    }

    /// The address of the outermost word that may be read.
    #[inline(always)]
    pub fn last_word(&self) -> u64 {
        self.sp + self.reach
    }
}

impl ReadMemory for LiveStack {
    #[inline(always)]
    fn read(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the word lies between the stack pointer and the top of the stack.
        (address.wrapping_sub(self.sp) <= self.reach).then(|| unsafe { load_word(address) })
    }
}

impl ReadMemory for Probed {
    #[inline]
    fn read(&mut self, address: u64) -> Option<u64> {
        self.read_word(address)
    }
}

/// # Safety
/// The eight bytes at `address` must be readable.
#[inline(always)]
pub(crate) unsafe fn load_word(address: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { (address as *const u64).read_unaligned() }
}
