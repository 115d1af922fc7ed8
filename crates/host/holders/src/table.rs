//! Collections in mappings of their own, since the heap's locks may be taken for ever in a copy.

use core::ops::{Deref, DerefMut};

const FIRST_CAPACITY: usize = 1 << 10;

/// A vector with a limit to its length.
pub struct MappedVec<T: Copy> {
    items: *mut T,
    length: usize,
    capacity: usize,
    limit: usize,
}

impl<T: Copy> MappedVec<T> {
    pub fn new(limit: usize) -> Option<Self> {
        let (bytes, access) =
            (FIRST_CAPACITY * size_of::<T>(), (libc::PROT_READ | libc::PROT_WRITE) as usize);
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
        // SAFETY: a new mapping. The raw call keeps it from the shim's hooks.
        let address = unsafe { libc::syscall(libc::SYS_mmap, 0usize, bytes, access, flags, -1isize, 0usize) };
        (address > 0).then(|| Self { items: address as *mut T, length: 0, capacity: FIRST_CAPACITY, limit })
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let (bytes, flags) = (self.capacity * size_of::<T>(), libc::MREMAP_MAYMOVE as usize);
        // SAFETY: this value owns the mapping, and nothing borrows from it.
        let address = unsafe { libc::syscall(libc::SYS_mremap, self.items, bytes, 2 * bytes, flags) };
        if address > 0 {
            (self.items, self.capacity) = (address as *mut T, 2 * self.capacity);
        }
        address > 0
    }

    pub fn filled_with(length: usize, item: T) -> Option<Self> {
        let mut array = Self::new(length)?;
        while array.push(item).is_some() {}
        (array.length == length).then_some(array)
    }

    /// The item's position, or none if the array is full.
    pub fn push(&mut self, item: T) -> Option<u32> {
        (self.length < self.limit && (self.length < self.capacity || self.grow())).then(|| {
            // SAFETY: the slot is inside the mapping.
            unsafe { self.items.add(self.length).write(item) };
            self.length += 1;
            self.length as u32 - 1
        })
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    pub fn at(&self, position: u32) -> Option<T> {
        self.get(position as usize).copied()
    }
}

impl<T: Copy> Deref for MappedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `push` has written that many.
        unsafe { core::slice::from_raw_parts(self.items, self.length) }
    }
}

impl<T: Copy> DerefMut for MappedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.items, self.length) }
    }
}

impl<T: Copy> Drop for MappedVec<T> {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping.
        unsafe { libc::syscall(libc::SYS_munmap, self.items, self.capacity * size_of::<T>()) };
    }
}

/// A position that no item has.
pub const NONE: u32 = u32::MAX;

/// Items by address. They keep the order of their arrival, so a table is also a queue.
pub struct AddressTable<T: Copy> {
    entries: MappedVec<(usize, T)>,
    /// Open addressing, at most half full. Its length is a power of two.
    slots: MappedVec<u32>,
}

/// `bits` well-mixed bits of an address.
#[inline(always)]
pub fn hash_address(address: usize, bits: u32) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - bits)
}

impl<T: Copy> AddressTable<T> {
    pub fn new(capacity: usize) -> Option<Self> {
        Some(Self { entries: MappedVec::new(capacity)?, slots: MappedVec::filled_with(1 << 12, NONE)? })
    }

    pub fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    #[inline(always)]
    pub fn at(&self, position: u32) -> Option<(usize, T)> {
        self.entries.at(position)
    }

    #[inline(always)]
    pub fn item_mut(&mut self, position: u32) -> Option<&mut T> {
        self.entries.get_mut(position as usize).map(|(_, item)| item)
    }

    #[inline(always)]
    pub fn position_of(&self, address: usize) -> Option<u32> {
        self.slots.get(self.slot_for(address)).copied().filter(|position| *position != NONE)
    }

    /// Adds an address that is not there yet. None if there is no room.
    pub fn insert(&mut self, address: usize, item: T) -> Option<u32> {
        if self.entries.len() == self.entries.limit {
            return None;
        }
        if self.entries.len() * 2 == self.slots.len() {
            self.slots = MappedVec::filled_with(self.slots.len() * 2, NONE)?;
            (0..self.len()).try_for_each(|position| self.index_entry(position))?;
        }
        let position = self.entries.push((address, item))?;
        self.index_entry(position).map(|()| position)
    }

    fn index_entry(&mut self, position: u32) -> Option<()> {
        let (mask, address) = (self.slots.len() - 1, self.at(position)?.0);
        let mut slot = hash_address(address, mask.count_ones());
        while *self.slots.get(slot)? != NONE {
            slot = (slot + 1) & mask;
        }
        *self.slots.get_mut(slot)? = position;
        Some(())
    }

    /// The slot that holds the address, or else an empty one.
    #[inline(always)]
    fn slot_for(&self, address: usize) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = hash_address(address, mask.count_ones());
        while self
            .slots
            .get(slot)
            .and_then(|&position| self.at(position))
            .is_some_and(|(at, _)| at != address)
        {
            slot = (slot + 1) & mask;
        }
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_finds_its_items_as_it_grows_and_refuses_more_than_its_capacity() {
        let mut table = AddressTable::new(10_000).unwrap();
        (0..10_000).for_each(|n| assert_eq!(table.insert(n as usize * 16, ()), Some(n)));
        assert_eq!(table.insert(8, ()), None);
        assert!((0..10_000).all(|n| table.position_of(n as usize * 16) == Some(n)));
        assert_eq!(table.position_of(8), None);
    }
}
