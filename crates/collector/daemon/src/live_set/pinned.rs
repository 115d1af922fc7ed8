//! A process's CUDA memory on the host.
//!
//! Releases arrive late, so each applies only to what has a lower serial number than its own.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use leakscan_protocol::{CudaChange, PinnedBlock, StackId};

use super::ADDRESS_SPACE;
use super::tally::{Tallies, TallyId};

/// Bytes that count against a stack.
#[derive(Clone, Copy)]
struct Charge {
    size: u64,
    tally: TallyId,
    serial: u64,
}

impl Charge {
    fn add_to_sums(self, sign: i64, tallies: &mut Tallies) {
        let tally = tallies.get(self.tally);
        tally.bytes += sign * self.size as i64;
        tally.blocks += sign;
        tallies.shift_level(self.tally, sign * self.size as i64);
    }
}

/// The context that a block ends with.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Created { context: u64 },
    Primary { device: u32 },
}

/// Disjoint blocks by their address.
#[derive(Default)]
struct Ranges(BTreeMap<u64, (Charge, Owner)>);

impl Ranges {
    /// What the block overlaps is the same memory as an inner call reported it, or is stale.
    fn add(&mut self, address: u64, charge: Charge, owner: Owner, tallies: &mut Tallies) {
        while let Some((&start, &(old, _))) = self.0.range(..address + charge.size.max(1)).next_back()
            && start + old.size.max(1) > address
        {
            self.0.remove(&start);
            old.add_to_sums(-1, tallies);
        }
        charge.add_to_sums(1, tallies);
        self.0.insert(address, (charge, owner));
    }

    fn remove(&mut self, within: Range<u64>, owner: Option<Owner>, serial: u64, tallies: &mut Tallies) {
        let ends = |_: &u64, (charge, its): &mut (Charge, Owner)| {
            charge.serial < serial && owner.is_none_or(|owner| owner == *its)
        };
        self.0.extract_if(within, ends).for_each(|(_, (charge, _))| charge.add_to_sums(-1, tallies));
    }
}

/// What `cuMemCreate` made. It lives while a handle or a mapping refers to it.
struct Physical {
    charge: Charge,
    handles: u32,
    mappings: u32,
}

/// A handle's value and the serial number of its creation, since values are reused.
type PhysicalId = (u64, u64);

/// The pinned and registered memory of one process.
#[derive(Default)]
pub struct Pinned {
    allocated: Ranges,
    registered: Ranges,
    /// The contexts that are not primary, each with its serial number.
    created: HashMap<u64, u64>,
    physical: BTreeMap<PhysicalId, Physical>,
    /// By address: what is mapped there, and the serial number of the mapping.
    mapped: BTreeMap<u64, (PhysicalId, u64)>,
}

impl Pinned {
    /// Applies a change. Gives the addresses that now count as pinned, so that they no longer count
    /// as the driver's mapping, or None if the change makes no sense.
    pub fn apply(
        &mut self,
        serial: u64,
        change: CudaChange,
        tally_of: impl FnOnce(StackId) -> Option<TallyId>,
        tallies: &mut Tallies,
    ) -> Option<Range<u64>> {
        let charge =
            |size, stack| (size < ADDRESS_SPACE).then_some(Charge { size, tally: tally_of(stack)?, serial });
        let range =
            |address: u64, size: u64| (address.max(size) < ADDRESS_SPACE).then(|| address..address + size);
        match change {
            CudaChange::Allocated { block } => {
                let pinned = range(block.address, block.size)?;
                self.allocated.add(
                    pinned.start,
                    charge(block.size, block.stack)?,
                    self.owner_of(block),
                    tallies,
                );
                return Some(pinned);
            }
            CudaChange::Registered { block } => {
                let start = range(block.address, block.size)?.start;
                self.registered.add(start, charge(block.size, block.stack)?, self.owner_of(block), tallies);
            }
            CudaChange::Freed { address } => self.allocated.remove(range(address, 1)?, None, serial, tallies),
            CudaChange::Unregistered { address } => {
                self.registered.remove(range(address, 1)?, None, serial, tallies)
            }

            CudaChange::ContextCreated { context } => _ = self.created.insert(context, serial),
            CudaChange::ContextDestroyed { context } => {
                self.created.retain(|&other, &mut born| other != context || born > serial);
                self.free_context(Owner::Created { context }, serial, tallies);
            }
            CudaChange::DeviceReset { device } => {
                self.free_context(Owner::Primary { device }, serial, tallies)
            }

            CudaChange::HandleCreated { handle, size, stack } => {
                let charge = charge(size, stack)?;
                // The driver hands out no value that is in use, so what had it is gone or is this.
                while let Some((id, _)) =
                    self.find_physical(handle, serial).filter(|(_, old)| old.handles > 0)
                {
                    self.update_physical(id, tallies, |old| old.handles = 0);
                }
                charge.add_to_sums(1, tallies);
                self.physical.insert((handle, serial), Physical { charge, handles: 1, mappings: 0 });
            }
            CudaChange::HandleRetained { handle } => {
                if let Some((id, _)) = self.find_physical(handle, serial) {
                    self.update_physical(id, tallies, |it| it.handles = it.handles.saturating_add(1));
                }
            }
            CudaChange::HandleReleased { handle } => {
                if let Some((id, _)) = self.find_physical(handle, serial) {
                    self.update_physical(id, tallies, |it| it.handles = it.handles.saturating_sub(1));
                }
            }
            CudaChange::Mapped { address, size, handle } => {
                if let Some((id, _)) = self.find_physical(handle, serial) {
                    let pinned = range(address, size)?;
                    self.update_physical(id, tallies, |it| it.mappings = it.mappings.saturating_add(1));
                    self.unmap_range(pinned.start..pinned.end.max(address + 1), u64::MAX, tallies);
                    self.mapped.insert(address, (id, serial));
                    return Some(pinned);
                }
            }
            CudaChange::Unmapped { address, size } => {
                self.unmap_range(address..address.saturating_add(size), serial, tallies)
            }
        }
        Some(0..0)
    }

    fn owner_of(&self, PinnedBlock { context, device, .. }: PinnedBlock) -> Owner {
        if self.created.contains_key(&context) {
            Owner::Created { context }
        } else {
            Owner::Primary { device }
        }
    }

    fn free_context(&mut self, owner: Owner, serial: u64, tallies: &mut Tallies) {
        for ranges in [&mut self.allocated, &mut self.registered] {
            ranges.remove(0..u64::MAX, Some(owner), serial, tallies);
        }
    }

    /// What the handle meant at that serial number.
    fn find_physical(&self, handle: u64, serial: u64) -> Option<(PhysicalId, &Physical)> {
        self.physical.range((handle, 0)..(handle, serial)).next_back().map(|(id, physical)| (*id, physical))
    }

    fn update_physical(&mut self, id: PhysicalId, tallies: &mut Tallies, change: impl FnOnce(&mut Physical)) {
        let Some(physical) = self.physical.get_mut(&id) else { return };
        change(physical);
        if physical.handles == 0 && physical.mappings == 0 {
            physical.charge.add_to_sums(-1, tallies);
            self.physical.remove(&id);
        }
    }

    fn unmap_range(&mut self, range: Range<u64>, serial: u64, tallies: &mut Tallies) {
        let unmapped: Vec<_> = self.mapped.extract_if(range, |_, (_, born)| *born < serial).collect();
        for (_, (id, _)) in unmapped {
            self.update_physical(id, tallies, |it| it.mappings = it.mappings.saturating_sub(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use CudaChange::*;
    use leakscan_protocol::MemoryKind;

    use super::*;

    /// The live bytes after these changes, each with its serial number.
    fn live_bytes(changes: &[(u64, CudaChange)]) -> i64 {
        let (mut pinned, mut tallies) = (Pinned::default(), Tallies::default());
        let tally = tallies.add(MemoryKind::Pinned);
        for &(serial, change) in changes {
            pinned.apply(serial, change, |_| Some(tally), &mut tallies).unwrap();
        }
        tallies.get(tally).bytes
    }

    fn allocated(size: u64) -> CudaChange {
        Allocated {
            block: PinnedBlock { address: 0x1000, size, stack: StackId::NONE, context: 7, device: 0 },
        }
    }

    fn created(size: u64) -> CudaChange {
        HandleCreated { handle: 9, size, stack: StackId::NONE }
    }

    #[test]
    fn a_late_release_spares_what_took_its_place() {
        assert_eq!(live_bytes(&[(1, allocated(10)), (3, allocated(20)), (2, Freed { address: 0x1000 })]), 20);
        assert_eq!(live_bytes(&[(1, allocated(10)), (3, allocated(20)), (2, DeviceReset { device: 0 })]), 20);
        assert_eq!(live_bytes(&[(1, created(10)), (3, created(20)), (2, HandleReleased { handle: 9 })]), 20);

        let mapped = Mapped { address: 0x1000, size: 10, handle: 9 };
        let late = [(1, created(10)), (2, mapped), (4, mapped), (3, Unmapped { address: 0x1000, size: 10 })];
        assert_eq!(live_bytes(&[&late[..], &[(5, HandleReleased { handle: 9 })]].concat()), 10);
    }

    #[test]
    fn nested_reports_count_once_at_the_outer_size() {
        assert_eq!(live_bytes(&[(1, allocated(4096)), (2, allocated(100))]), 100);
        assert_eq!(live_bytes(&[(1, created(10)), (2, created(10))]), 10);
    }

    #[test]
    fn impossible_sizes_are_refused() {
        let mut tallies = Tallies::default();
        let tally = tallies.add(MemoryKind::Pinned);
        for change in [allocated(u64::MAX), created(u64::MAX)] {
            assert_eq!(Pinned::default().apply(1, change, |_| Some(tally), &mut tallies), None);
        }
    }
}
