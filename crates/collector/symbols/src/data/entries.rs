//! The entries of `.debug_info`, by their offsets in it.

use std::rc::Rc;
use std::time::Instant;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, Reader, UnitOffset};

use super::TypeId;
use crate::elf::Elf;
use crate::paged::PagedReader;

pub type Unit = gimli::Unit<PagedReader>;
pub type Entry = gimli::DebuggingInformationEntry<PagedReader>;

const CACHED_UNITS: usize = 8;
/// A definition refers to an inlined original, which refers to a declaration.
const MAX_ORIGINS: usize = 4;

pub struct Entries {
    pub dwarf: gimli::Dwarf<PagedReader>,
    /// Where each unit begins.
    pub starts: Vec<usize>,
    pub deadline: Instant,
    cached: Vec<Rc<Unit>>,
}

impl Entries {
    pub fn read(elf: &Elf, deadline: Instant) -> Option<Self> {
        let dwarf = elf.has_dwarf().then(|| gimli::Dwarf::load(|id| elf.debug_section(id.name())))?.ok()?;
        let starts = dwarf.units().map_while(Result::ok).map(|header| header.offset().0).collect();
        Some(Self { dwarf, starts, deadline, cached: Vec::new() })
    }

    pub fn is_late(&self) -> bool {
        Instant::now() > self.deadline
    }

    /// The unit that holds an offset.
    pub fn unit(&mut self, offset: usize) -> Option<Rc<Unit>> {
        let start = *self.starts[..self.starts.partition_point(|&start| start <= offset)].last()?;
        if let Some(unit) = self.cached.iter().find(|unit| unit.offset().0 == start) {
            return Some(unit.clone());
        }
        let unit = Rc::new(self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(start)).ok()?).ok()?);
        self.cached.truncate(CACHED_UNITS - 1);
        self.cached.insert(0, unit.clone());
        Some(unit)
    }

    pub fn entry(&mut self, offset: usize) -> Option<(Rc<Unit>, Entry)> {
        let unit = self.unit(offset)?;
        let entry = unit.entry(UnitOffset(offset - unit.offset().0)).ok()?;
        Some((unit, entry))
    }

    pub fn name(&self, unit: &Unit, entry: &Entry) -> Option<String> {
        let name = self.dwarf.attr_string(unit, entry.attr_value(gimli::DW_AT_name)?).ok()?;
        Some(name.to_string_lossy().ok()?.into_owned())
    }

    pub fn inherited_name(&mut self, offset: usize) -> Option<String> {
        let (unit, entry) = self.origin_with(offset, gimli::DW_AT_name)?;
        self.name(&unit, &entry)
    }

    pub fn inherited_type(&mut self, offset: usize) -> Option<TypeId> {
        let (unit, entry) = self.origin_with(offset, gimli::DW_AT_type)?;
        type_of(&unit, &entry)
    }

    /// The entry itself if it has the attribute, else the declaration or the original that it leaves that to.
    fn origin_with(&mut self, mut offset: usize, attribute: DwAt) -> Option<(Rc<Unit>, Entry)> {
        for _ in 0..MAX_ORIGINS {
            let (unit, entry) = self.entry(offset)?;
            if entry.has_attr(attribute) {
                return Some((unit, entry));
            }
            offset = reference(&unit, &entry, gimli::DW_AT_abstract_origin)
                .or_else(|| reference(&unit, &entry, gimli::DW_AT_specification))?;
        }
        None
    }
}

pub fn offset_of(unit: &Unit, entry: &Entry) -> usize {
    unit.offset().0 + entry.offset().0
}

pub fn type_of(unit: &Unit, entry: &Entry) -> Option<TypeId> {
    reference(unit, entry, gimli::DW_AT_type).map(TypeId)
}

pub fn number(entry: &Entry, attribute: DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

fn reference(unit: &Unit, entry: &Entry, attribute: DwAt) -> Option<usize> {
    match entry.attr_value(attribute)? {
        AttributeValue::UnitRef(offset) => unit.offset().0.checked_add(offset.0),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0),
        _ => None,
    }
}
