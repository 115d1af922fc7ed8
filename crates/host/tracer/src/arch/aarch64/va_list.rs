//! Variadic arguments on aarch64.

use core::mem::offset_of;

use super::SavedCall;

const REGISTERS: i32 = 8;

/// A `va_list`. Each offset is negative while registers of its kind are left.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    stack: *const u64,
    integers_end: *const u64,
    vectors_end: *const u64,
    next_integer: i32,
    next_vector: i32,
}

impl VaList {
    /// Those that follow the first `fixed` arguments of a call.
    pub fn after_fixed(call: *const SavedCall, fixed: usize) -> Self {
        Self {
            stack: call.wrapping_add(1).cast(),
            integers_end: call.wrapping_byte_add(offset_of!(SavedCall, vectors)).cast(),
            vectors_end: call.wrapping_byte_add(offset_of!(SavedCall, result)).cast(),
            next_integer: 8 * (fixed as i32 - REGISTERS),
            next_vector: -16 * REGISTERS,
        }
    }

    /// # Safety
    /// The next argument must be an integer or a pointer.
    pub unsafe fn next_integer(&mut self) -> u64 {
        let offset = self.next_integer;
        self.next_integer = offset.min(-8) + 8;
        // SAFETY: the caller's promise.
        unsafe { self.read_argument(self.integers_end, offset) }
    }

    /// # Safety
    /// The next argument must be a `double`.
    pub unsafe fn next_double_bits(&mut self) -> u64 {
        let offset = self.take_vector();
        // SAFETY: the caller's promise.
        unsafe { self.read_argument(self.vectors_end, offset) }
    }

    pub fn skip_long_double(&mut self) {
        if self.take_vector() >= 0 {
            self.stack = self.stack.map_addr(|address| address.next_multiple_of(16) + 16);
        }
    }

    fn take_vector(&mut self) -> i32 {
        let offset = self.next_vector;
        self.next_vector = offset.min(-16) + 16;
        offset
    }

    unsafe fn read_argument(&mut self, registers_end: *const u64, offset: i32) -> u64 {
        let mut place = registers_end.wrapping_byte_offset(offset as isize);
        if offset >= 0 {
            (place, self.stack) = (self.stack, self.stack.wrapping_add(1));
        }
        // SAFETY: an argument is in the saved registers until they run out, and then on the stack.
        unsafe { place.read() }
    }
}
