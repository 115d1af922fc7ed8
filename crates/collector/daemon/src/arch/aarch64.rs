//! The address space of aarch64 Linux. Each kernel is built for one size of it, and one size of page.

/// The size of a page.
#[inline(always)]
pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

/// The end of the address space of a process that has not asked for 52 bits. The kernel puts the main stack,
/// which holds the program's name, just below it.
pub fn user_space_end() -> u64 {
    (rustix::param::linux_execfn().as_ptr() as u64).next_power_of_two()
}
