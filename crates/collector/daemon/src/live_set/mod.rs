//! One process's live memory, and how it changed in the current slice.

mod allocated;
mod blocks;
mod mappings;
mod peak;
mod pinned;
mod tally;
mod unmeasured;

pub(crate) use allocated::Allocated;
pub use blocks::{Allocation, Blocks};
pub use mappings::{Mapping, Mappings, SharedObjects};
pub use peak::{PeakFilter, PeakState};
pub use pinned::Pinned;
pub(crate) use tally::merge_by_site;
pub use tally::{Tallies, TallyId};
pub use unmeasured::TouchLimits;

/// No host has an address or a length beyond this.
pub const ADDRESS_SPACE: u64 = 1 << 48;

/// How far the run has come, in markers and in time.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunClock {
    /// Markers so far, and units of work at which a host waited.
    pub markers: u64,
    /// The trace's clock.
    pub time_ns: u64,
}

/// A live block or mapping. It equals no later one at the same address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LiveBlock {
    /// Where.
    pub address: u64,
    /// The size asked for.
    pub size: u64,
    /// Greater for younger ones.
    pub born: u64,
    /// Its stack.
    pub tally: TallyId,
}

/// For a process whose pages are gone: counts its unmeasured blocks, and its mappings if given, by the
/// memory that it has `newly_touched`. What was measured as resident stays so.
pub(crate) fn estimate_residency(
    blocks: &mut Blocks,
    mappings: Option<&mut Mappings>,
    newly_touched: u64,
    tallies: &mut Tallies,
) {
    let mut of_blocks: Vec<_> = blocks.unmeasured_parts().collect();
    let mut of_mappings: Vec<_> = mappings.iter().flat_map(|all| all.unmeasured_parts(tallies)).collect();
    let parts = of_blocks.iter_mut().chain(&mut of_mappings).map(|(_, part)| part);
    unmeasured::fit_to_faults(parts, tallies.unexplained_faults(newly_touched));
    of_blocks.into_iter().for_each(|(address, part)| blocks.assume_touched(address, part.bytes, tallies));
    if let Some(mappings) = mappings {
        of_mappings.into_iter().for_each(|(start, part)| mappings.assume_touched(start, part.bytes, tallies));
    }
}

/// Releases that may yet fail, newest last. Only the latest are kept, as a failure follows at once.
struct Undo<T>(std::collections::VecDeque<(u64, T)>);

impl<T> Default for Undo<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> Undo<T> {
    const KEPT: usize = 4096;

    fn push(&mut self, address: u64, released: T) {
        if self.0.len() == Self::KEPT {
            self.0.pop_front();
        }
        self.0.push_back((address, released));
    }

    fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, released)| released)
    }

    fn latest(&self, address: u64) -> Option<&T> {
        self.0.iter().rev().find(|(at, _)| *at == address).map(|(_, released)| released)
    }
}
