//! What depends on the processor. These are the values for x86-64.

/// The size of a page.
pub const PAGE: u64 = 4096;
/// The size of a transparent huge page.
pub const HUGE_PAGE: u64 = 2 << 20;
/// The end of the address space of a process that has not asked for 57 bits.
pub const USER_SPACE_END: u64 = (1 << 47) - PAGE;
