//! The two events that make up nearly all of the traffic, packed into three words and one.

use leakscan_ring::{Full, RingSet, Written};

use crate::order::{order_at, order_of_allocation};
use crate::{Chance, RingEvent, StackId};

const ADDRESS_BITS: u32 = 48;
const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;
const SIZE_BITS: u32 = 46;
const SIZE_MASK: u64 = (1 << SIZE_BITS) - 1;
// The top of a tag, above the address. It is zero for all other events.
const FREE: u64 = 1;
const ALLOCATE: u64 = 2;

/// Where an allocator put a block.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BlockHome {
    /// In the main heap, or in a region that an [`Event::Map`](crate::Event::Map) announced.
    Region,
    /// In one of glibc's aligned heaps for threads.
    Arena,
    /// In a mapping of its own, which glibc made without calling the `mmap` hook.
    OwnMapping,
}

/// The allocation or release of a block. It is not an [`Event`](crate::Event), so that it is small enough
/// to stay in registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockEvent {
    /// A block was allocated.
    Allocate {
        /// Its address.
        address: u64,
        /// The size asked for.
        size: u64,
        /// Its chance of being recorded.
        chance: Chance,
        /// Where the allocator put it.
        home: BlockHome,
        /// What an [`Event::Stack`](crate::Event::Stack) defined.
        stack: StackId,
    },
    /// A block, perhaps an unknown one, is about to be freed.
    Free {
        /// Its address.
        address: u64,
    },
}

impl RingEvent for BlockEvent {
    #[inline(always)]
    fn write(&self, rings: RingSet) -> Result<Written, Full> {
        match *self {
            Self::Free { address } => {
                rings.try_write(order_at(address), FREE << ADDRESS_BITS | address & ADDRESS_MASK, 0, |_| {})
            }
            Self::Allocate { address, size, chance, home, stack } => rings.try_write(
                order_of_allocation(address, size),
                ALLOCATE << ADDRESS_BITS | address & ADDRESS_MASK,
                2,
                |body| {
                    body.push(
                        u64::from(chance.halvings()) << 48 | (home as u64) << SIZE_BITS | size.min(SIZE_MASK),
                    );
                    body.push(stack.0);
                },
            ),
        }
    }
}

impl BlockEvent {
    /// Decodes a record. None if it is anything else.
    #[inline(always)]
    pub fn read(tag: u64, body: &[u64]) -> Option<Self> {
        const HOMES: [BlockHome; 3] = [BlockHome::Region, BlockHome::Arena, BlockHome::OwnMapping];
        let address = tag & ADDRESS_MASK;
        match (tag >> ADDRESS_BITS, body) {
            (FREE, []) => Some(Self::Free { address }),
            (ALLOCATE, &[packed, stack]) => Some(Self::Allocate {
                address,
                size: packed & SIZE_MASK,
                chance: Chance::from_halvings((packed >> 48) as u32),
                home: *HOMES.get((packed >> SIZE_BITS & 3) as usize)?,
                stack: StackId(stack),
            }),
            _ => None,
        }
    }
}
