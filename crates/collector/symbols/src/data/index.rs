//! Finds global variables by address, and classes by name. DWARF has no dependable index of either.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use gimli::Operation;

use super::TypeId;
use super::entries::{Entries, Entry, Unit, number, offset_of};

/// Keeps each table to about 16 MiB.
const MAX_ITEMS: usize = 400_000;

#[derive(Default)]
pub struct Index {
    /// By whether it is thread-local, and its address.
    variables: HashMap<(bool, u64), usize>,
    /// By the hash of its name: its size, and None if another of that name has another size.
    definitions: HashMap<u64, (u64, Option<TypeId>)>,
    hasher: RandomState,
}

impl Index {
    pub fn build(entries: &mut Entries) -> Self {
        let mut index = Self::default();
        for start in entries.starts.clone() {
            if entries.is_late() || index.variables.len().max(index.definitions.len()) > MAX_ITEMS {
                break;
            }
            entries.unit(start).and_then(|unit| index.add_unit(entries, &unit));
        }
        index
    }

    /// The offset of its entry.
    pub fn variable(&self, is_thread_local: bool, address: u64) -> Option<usize> {
        self.variables.get(&(is_thread_local, address)).copied()
    }

    pub fn definition(&self, name: &str) -> Option<TypeId> {
        self.definitions.get(&self.hasher.hash_one(name))?.1
    }

    fn add_unit(&mut self, entries: &Entries, unit: &Unit) -> Option<()> {
        let (mut raw, mut entry) = (unit.entries_raw(None).ok()?, Entry::null());
        while !raw.is_empty() {
            let mut at_entry = raw.clone();
            let Some(layout) = raw.read_abbreviation().ok()? else { continue };
            raw.skip_attributes(layout.attributes()).ok()?;
            let has = |name| layout.attributes().iter().any(|attribute| attribute.name() == name);
            match layout.tag() {
                gimli::DW_TAG_variable if has(gimli::DW_AT_location) => {
                    at_entry.read_entry(&mut entry).ok()?;
                    let place = static_place(entries, unit, &entry);
                    self.variables.extend(place.map(|place| (place, offset_of(unit, &entry))));
                }
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type if has(gimli::DW_AT_byte_size) => {
                    at_entry.read_entry(&mut entry).ok()?;
                    self.add_definition(entries, unit, &entry);
                }
                _ => {}
            }
        }
        Some(())
    }

    fn add_definition(&mut self, entries: &Entries, unit: &Unit, entry: &Entry) -> Option<()> {
        let (name, size) = (entries.name(unit, entry)?, number(entry, gimli::DW_AT_byte_size)?);
        let first = (size, Some(TypeId(offset_of(unit, entry))));
        let known = self.definitions.entry(self.hasher.hash_one(name.as_str())).or_insert(first);
        known.1 = known.1.filter(|_| known.0 == size);
        Some(())
    }
}

fn static_place(entries: &Entries, unit: &Unit, entry: &Entry) -> Option<(bool, u64)> {
    let mut operations = entry.attr(gimli::DW_AT_location)?.exprloc_value()?.operations(unit.encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } | Operation::UnsignedConstant { value: address } => address,
        Operation::AddressIndex { index } | Operation::ConstantIndex { index } => {
            entries.dwarf.address(unit, index).ok()?
        }
        _ => return None,
    };
    match operations.next().ok()? {
        None => Some((false, address)),
        Some(Operation::TLS) => Some((true, address)),
        Some(_) => None,
    }
}
