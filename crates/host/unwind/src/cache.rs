//! The rules of the addresses seen so far, shared by all threads.

use core::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};

use leakscan_loader::{ADDRESS_BITS, CODE_ALIGNMENT_BITS};

use crate::arch::UnwindRule;
use crate::modules::MAX_MODULES;

const SET_BITS: u32 = 15;
/// An address's tag is what is left of it without these low bits. All bytes of an instruction share an entry.
const LOW_BITS: u32 = SET_BITS + CODE_ALIGNMENT_BITS;
const TAG_SHIFT: u32 = u64::BITS - (ADDRESS_BITS - LOW_BITS);
const _: () = assert!((MAX_MODULES as u64 + 1) << UnwindRule::PACKED_BITS == 1 << TAG_SHIFT);

/// Whether code can lie at `address`. Only such addresses may be given to the cache, since the tag of any
/// other would not fit or would look like an empty entry's.
#[inline(always)]
pub(crate) fn is_plausible(address: u64) -> bool {
    (1 << LOW_BITS..1 << ADDRESS_BITS).contains(&address)
}

/// Where in the cache an address belongs.
#[derive(Clone, Copy)]
pub(crate) struct CacheIndex(u16);

impl CacheIndex {
    #[inline(always)]
    pub fn for_address(address: u64) -> Self {
        Self((address >> CODE_ALIGNMENT_BITS ^ address >> LOW_BITS) as u16 % (1 << SET_BITS))
    }
}

/// A two-way cache. An entry is one word (tag, module index, rule), so it is never seen half written.
/// Stores release and loads acquire, so whoever finds a module's index also finds the module.
pub(crate) struct RuleCache([[AtomicU64; 2]; 1 << SET_BITS]);

impl RuleCache {
    pub const fn new() -> Self {
        Self([const { [AtomicU64::new(0), AtomicU64::new(0)] }; 1 << SET_BITS])
    }

    #[inline(always)]
    fn set_for(&self, address: u64) -> Option<&[AtomicU64; 2]> {
        self.0.get(usize::from(CacheIndex::for_address(address).0))
    }

    #[inline(always)]
    pub fn prefetch(&self, location: CacheIndex) {
        leakscan_table::prefetch(self.0.as_ptr().wrapping_add(location.0.into()));
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<(u16, UnwindRule)> {
        let [first, second] = self.set_for(address)?;
        let tag = address >> LOW_BITS;
        let mut entry = first.load(Acquire);
        if entry >> TAG_SHIFT != tag {
            entry = second.load(Acquire);
            if entry >> TAG_SHIFT != tag {
                return None;
            }
        }
        Some((module_of(entry), UnwindRule::unpack(entry as u32)))
    }

    pub fn insert(&self, address: u64, module: u16, rule: UnwindRule) {
        let (Some([first, second]), Some(rule)) = (self.set_for(address), rule.pack()) else { return };
        let entry =
            address >> LOW_BITS << TAG_SHIFT | u64::from(module) << UnwindRule::PACKED_BITS | u64::from(rule);
        // Entries never move between ways, where they could slip past a concurrent `retain`. A full
        // set is emptied instead, and the addresses that are still in use come back.
        if first.load(Acquire) == 0 {
            first.store(entry, Release);
        } else if second.load(Acquire) == 0 {
            second.store(entry, Release);
        } else {
            first.store(entry, Release);
            second.store(0, Release);
        }
    }

    /// Forgets the rules of the modules that `keep` rejects.
    pub fn retain(&self, keep: impl Fn(u16) -> bool) {
        for way in self.0.as_flattened() {
            let entry = way.load(Acquire);
            if entry != 0 && !keep(module_of(entry)) {
                way.store(0, Release);
            }
        }
    }
}

#[inline(always)]
fn module_of(entry: u64) -> u16 {
    ((entry % (1 << TAG_SHIFT)) >> UnwindRule::PACKED_BITS) as u16
}
