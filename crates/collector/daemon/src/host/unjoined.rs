//! A thread that has ended keeps the top of its stack until it is joined or detached.

use foldhash::{HashMap, HashSet};

use crate::live_set::{Mappings, Tallies};

/// A release for a thread whose end is never seen stays behind, so there is a limit to them.
const MAX_RELEASED: usize = 1 << 16;

/// Threads by their `pthread_t`, which is an address in their stack and so is soon used again.
#[derive(Default)]
pub struct Unjoined {
    /// The address and length of what each keeps.
    ended: HashMap<u64, (u64, u64)>,
    /// Those that were joined or detached before they ended.
    released: HashSet<u64>,
}

impl Unjoined {
    /// `stack` is an address and a length, of which the last `kept` bytes stay if nothing has released them.
    pub fn end(
        &mut self,
        thread: u64,
        stack: (u64, u64),
        kept: u64,
        mappings: &mut Mappings,
        tallies: &mut Tallies,
    ) {
        let (address, length) = stack;
        let kept = if self.released.remove(&thread) { 0 } else { kept.min(length) };
        mappings.unmap(address, length - kept, tallies);
        self.ended.extend((kept > 0).then_some((thread, (address + length - kept, kept))));
    }

    pub fn release(&mut self, thread: u64, mappings: &mut Mappings, tallies: &mut Tallies) {
        match self.ended.remove(&thread) {
            Some((address, length)) => mappings.unmap(address, length, tallies),
            None => {
                if self.released.len() == MAX_RELEASED {
                    self.released.clear();
                }
                self.released.insert(thread);
            }
        }
    }
}
