//! The address space of x86-64 Linux.

/// The size of a page.
#[inline(always)]
pub fn page_size() -> u64 {
    4 << 10
}

/// The end of the address space of a process that has not asked for 57 bits.
pub fn user_space_end() -> u64 {
    (1 << 47) - page_size()
}
