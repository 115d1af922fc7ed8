//! Where a function's frame ends, and where it saves registers, from `.eh_frame`.

use std::ops::Range;
use std::path::Path;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, ParsedEhFrameHdr, RegisterRule, UnwindContext,
    UnwindSection, Vendor,
};

use crate::elf::Elf;
use crate::file::UnchangedFile;
use crate::paged::PagedReader;

/// The layout of a frame at one instruction. Registers have their DWARF numbers.
#[derive(Clone, Debug)]
pub struct FrameRule {
    /// The frame's top, which is the caller's stack pointer, is this register plus this offset.
    pub top: (u16, i64),
    /// Where the return address is.
    pub return_address: ReturnAddress,
    /// The caller's registers that are saved in the frame, and where, from the top.
    pub saved: Vec<(u16, i64)>,
}

/// Where a frame has its return address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReturnAddress {
    /// At this offset from the top.
    Saved(i64),
    /// Still in the link register.
    InRegister,
    /// Nowhere: it is a thread's outermost frame.
    None,
}

/// One binary's unwind tables.
pub struct CallFrames {
    bases: BaseAddresses,
    index: ParsedEhFrameHdr<PagedReader>,
    frames: EhFrame<PagedReader>,
    context: Box<UnwindContext<usize>>,
}

impl CallFrames {
    /// None unless the file has unwind tables, and begins with the loaded module's `first_bytes`.
    pub fn open(path: &Path, first_bytes: &[u8]) -> Option<Self> {
        let elf = Elf::open_loaded(path, first_bytes)?;
        let (index, frames) = (elf.section(".eh_frame_hdr")?, elf.section(".eh_frame")?);
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.address).set_eh_frame(frames.address);
        let index = EhFrameHdr::from(elf.stored_bytes(index)).parse(&bases, size_of::<u64>() as u8).ok()?;
        Some(Self::of_tables(bases, index, elf.stored_bytes(frames)))
    }

    fn of_tables(bases: BaseAddresses, index: ParsedEhFrameHdr<PagedReader>, frames: PagedReader) -> Self {
        let mut frames = EhFrame::from(frames);
        // This only adds the instruction for signed return addresses, which x86-64 never uses.
        frames.set_vendor(Vendor::AArch64);
        Self { bases, index, frames, context: Box::default() }
    }

    /// Those of a module in a process's `memory`, whose addresses [`Self::rule_at`] then takes. `index` is where its
    /// `.eh_frame_hdr` is, and `segment` the loaded segment that holds that.
    pub fn in_memory(memory: &UnchangedFile, index: Range<u64>, segment: Range<u64>) -> Option<Self> {
        let read =
            |range: Range<u64>| PagedReader::from_file(memory.clone(), range.start, range.end - range.start);
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start);
        let index = EhFrameHdr::from(read(index)).parse(&bases, size_of::<u64>() as u8).ok()?;
        let start = index.eh_frame_ptr().direct().ok().filter(|start| segment.contains(start))?;
        Some(Self::of_tables(bases.set_eh_frame(start), index, read(start..segment.end)))
    }

    /// The rule at an ELF virtual address. None also where it takes an expression, as in a signal's frame.
    pub fn rule_at(&mut self, address: u64) -> Option<FrameRule> {
        let (frames, bases) = (&self.frames, &self.bases);
        let entry =
            self.index.table()?.fde_for_address(frames, bases, address, EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(frames, bases, &mut self.context, address).ok()?;
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let return_address = match row.register(entry.cie().return_address_register()) {
            Some(RegisterRule::Offset(offset)) => ReturnAddress::Saved(offset),
            Some(RegisterRule::SameValue) | None => ReturnAddress::InRegister,
            Some(RegisterRule::Undefined) => ReturnAddress::None,
            Some(_) => return None,
        };
        let saved = row.registers().filter_map(|(register, rule)| match rule {
            RegisterRule::Offset(offset) => Some((register.0, *offset)),
            _ => None,
        });
        Some(FrameRule { top: (register.0, offset), return_address, saved: saved.collect() })
    }
}
