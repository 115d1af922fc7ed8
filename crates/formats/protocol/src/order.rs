//! Which events must be read in the order that they were written in.

use leakscan_ring::Order;

use crate::Event;

/// Events about a block need only follow those at its address. Each of glibc's heaps for threads is one
/// aligned stretch of this size, so threads that keep to their own blocks keep to their own lanes.
#[inline(always)]
pub fn order_at(address: u64) -> Order {
    Order::Keyed((address / (64 << 20)) as u32)
}

impl Event<'_> {
    pub(crate) fn order(&self) -> Order {
        match *self {
            Self::Resize { address } | Self::ResizeFailed { address } => order_at(address),
            Self::Module { .. } | Self::PythonCode { .. } | Self::Segment { .. } | Self::Stack { .. } => {
                Order::Loose
            }
            _ => Order::Total,
        }
    }
}
