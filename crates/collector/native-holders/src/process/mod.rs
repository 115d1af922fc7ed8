//! A process's memory, and what the loader and the thread library have put where.

mod memory;
mod modules;
mod range_set;
mod threads;
mod unwind;

use std::ops::Range;
use std::path::Path;

pub use memory::{Memory, Reader};
pub use modules::Module;
pub use range_set::RangeSet;
pub use threads::{ThreadAreas, Threads};
pub use unwind::Frame;

/// A line of `/proc/PID/maps`.
pub struct Region {
    pub range: Range<u64>,
    permissions: [u8; 4],
    offset: u64,
    name: String,
}

impl Region {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            range: hexadecimal(start)?..hexadecimal(end)?,
            permissions: fields.next()?.as_bytes().try_into().ok()?,
            offset: hexadecimal(fields.next()?)?,
            name: fields.nth(2).unwrap_or_default().trim_start().to_owned(),
        })
    }

    /// Whether it is the process's own writable memory, and no file's or device's.
    fn is_anonymous(&self) -> bool {
        let is_unnamed = self.name.is_empty() || self.name == "[heap]" || self.name.starts_with("[anon:");
        matches!(self.permissions, [b'r', b'w', _, b'p']) && is_unnamed
    }

    fn is_code(&self) -> bool {
        self.permissions[2] == b'x'
    }
}

pub struct Process {
    pub memory: Memory,
    /// By address.
    pub modules: Vec<Module>,
    regions: Vec<Region>,
}

impl Process {
    /// Also returns the anonymous memory that is neither a module's nor leakscan's.
    pub fn open(folder: &Path, own_memory: &[Range<u64>]) -> Option<(Self, RangeSet)> {
        let maps = std::fs::read(folder.join("maps")).ok()?;
        let regions: Vec<_> = String::from_utf8_lossy(&maps).lines().filter_map(Region::parse).collect();
        let memory = Memory::open(folder)?;
        let modules = modules::find(&memory, &regions, folder, own_memory);
        let mut unclaimed = RangeSet::default();
        regions
            .iter()
            .filter(|region| region.is_anonymous())
            .for_each(|region| unclaimed.append(region.range.clone()));
        for range in modules.iter().flat_map(|module| &module.data).chain(own_memory) {
            unclaimed.remove(range.clone());
        }
        Some((Self { memory, modules, regions }, unclaimed))
            .filter(|(process, _)| process.is_still_readable())
    }

    /// False once the process has died, when a failed read is no evidence of anything.
    pub fn is_still_readable(&self) -> bool {
        self.modules.first().is_some_and(|module| self.memory.word(module.range.start).is_some())
    }

    pub fn module_at(&self, address: u64) -> Option<usize> {
        let index = self.modules.partition_point(|module| module.range.start <= address).checked_sub(1)?;
        self.modules[index].range.contains(&address).then_some(index)
    }

    /// The size of the program's own block of thread-local variables.
    pub fn program_thread_local_bytes(&self) -> u64 {
        self.modules.iter().find(|module| module.is_program).map_or(0, |module| module.thread_local_bytes)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.region_at(address).is_some_and(Region::is_code)
    }

    pub fn is_anonymous(&self, address: u64) -> bool {
        self.region_at(address).is_some_and(Region::is_anonymous)
    }

    /// Up to which it is safe to read ahead.
    pub fn end_of_region(&self, address: u64) -> u64 {
        self.region_at(address).map_or(address, |region| region.range.end)
    }

    /// Whether the address follows memory that cannot be touched, as a thread's stack does.
    fn follows_guard(&self, address: u64) -> bool {
        self.region_at(address.wrapping_sub(1)).is_some_and(|region| region.permissions.starts_with(b"---"))
    }

    /// The first region with a name such as `[heap]`.
    pub fn region_named(&self, name: &str) -> Option<Range<u64>> {
        self.regions.iter().find(|region| region.name == name).map(|region| region.range.clone())
    }

    fn region_at(&self, address: u64) -> Option<&Region> {
        let index = self.regions.partition_point(|region| region.range.start <= address).checked_sub(1)?;
        Some(&self.regions[index]).filter(|region| region.range.contains(&address))
    }
}
