//! Which events must be read in the order that they were written in.

use leakscan_ring::Order;

use crate::{Event, LARGE_BLOCK};

/// The size and alignment of glibc's heaps for threads.
pub const ARENA_BYTES: u64 = 64 << 20;

/// An event about a block need only follow the events at the same address. The key is the address divided
/// by the size of glibc's per-thread heaps, so threads that free only their own blocks write to different
/// lanes.
#[inline(always)]
pub fn order_at(address: u64) -> Order {
    Order::Keyed((address / ARENA_BYTES) as u32)
}

/// Lanes are read one after another, which would split a spike that spans two of them, or invent one. So a
/// block that reaches a multiple of [`LARGE_BLOCK`] follows all earlier events, and a growing heap is put
/// in order about once in that many bytes.
#[inline(always)]
pub fn order_of_allocation(address: u64, size: u64) -> Order {
    /// The allocator's header, which lies between two blocks.
    const GAP: u64 = 32;
    let reach = (address % LARGE_BLOCK as u64 + GAP).saturating_add(size);
    if reach >= LARGE_BLOCK as u64 { Order::Total } else { order_at(address) }
}

impl Event<'_> {
    pub(crate) fn order(&self) -> Order {
        match *self {
            Self::Resize { address } | Self::ResizeFailed { address } => order_at(address),
            Self::Module { .. }
            | Self::Waiter { .. }
            | Self::PythonCode { .. }
            | Self::Segment { .. }
            | Self::Stack { .. } => Order::Loose,
            _ => Order::Total,
        }
    }
}
