//! Variadic arguments on x86-64.

use super::SavedCall;

const INTEGERS_END: u32 = 48;
const VECTORS_END: u32 = 176;

/// A `va_list`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    next_integer: u32,
    next_vector: u32,
    stack: *const u64,
    registers: *const u8,
}

impl VaList {
    /// Those that follow the first `fixed` arguments of a call.
    pub fn after_fixed(call: *const SavedCall, fixed: usize) -> Self {
        let stack = call.wrapping_add(1).cast();
        Self { next_integer: 8 * fixed as u32, next_vector: INTEGERS_END, stack, registers: call.cast() }
    }

    /// # Safety
    /// The next argument must be an integer or a pointer.
    pub unsafe fn next_integer(&mut self) -> u64 {
        let offset = self.next_integer;
        self.next_integer = INTEGERS_END.min(offset + 8);
        // SAFETY: the caller's promise.
        unsafe { self.read_argument(offset, INTEGERS_END) }
    }

    /// # Safety
    /// The next argument must be a `double`.
    pub unsafe fn next_double_bits(&mut self) -> u64 {
        let offset = self.next_vector;
        self.next_vector = VECTORS_END.min(offset + 16);
        // SAFETY: the caller's promise.
        unsafe { self.read_argument(offset, VECTORS_END) }
    }

    pub fn skip_long_double(&mut self) {
        self.stack = self.stack.map_addr(|address| address.next_multiple_of(16) + 16);
    }

    unsafe fn read_argument(&mut self, offset: u32, registers_end: u32) -> u64 {
        let mut place = self.registers.wrapping_add(offset as usize).cast::<u64>();
        if offset >= registers_end {
            (place, self.stack) = (self.stack, self.stack.wrapping_add(1));
        }
        // SAFETY: an argument is in the saved registers until they run out, and then on the stack.
        unsafe { place.read() }
    }
}
