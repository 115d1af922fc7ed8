//! The program and its libraries, from their headers in memory.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{NativeEndian, elf, pod};

use super::{Memory, Region};
use crate::arch::ADDRESS_BITS;

/// Their frames hold none of the program's pointers, beyond those that they save for their callers.
const RUNTIME: [&str; 6] = ["libc.so", "libc-", "libpthread", "ld-", "libstdc++", "libc++"];

const FIRST_BYTES: usize = 4 << 10;

type Segment = elf::ProgramHeader64<NativeEndian>;

pub struct Module {
    /// Where its file can be opened.
    pub path: PathBuf,
    pub file_name: String,
    /// The start of its file, by which that is known to be the one that was loaded.
    pub first_bytes: Vec<u8>,
    pub range: Range<u64>,
    /// What was added to its ELF virtual addresses.
    pub bias: u64,
    /// Its writable segments.
    pub data: Vec<Range<u64>>,
    /// The size of its block of thread-local variables.
    pub thread_local_bytes: u64,
    pub is_program: bool,
    /// Whether it is the shim.
    pub is_own: bool,
}

impl Module {
    pub fn is_runtime(&self) -> bool {
        RUNTIME.iter().any(|prefix| self.file_name.starts_with(prefix))
    }
}

pub fn find(memory: &Memory, regions: &[Region], folder: &Path, own_memory: &[Range<u64>]) -> Vec<Module> {
    let with_code: HashSet<_> =
        regions.iter().filter(|region| region.is_code()).map(|region| &region.name).collect();
    let program = folder.join("exe").read_link().unwrap_or_default();
    let mut modules = Vec::<Module>::new();
    for region in
        regions.iter().filter(|region| region.name.starts_with('/') && with_code.contains(&region.name))
    {
        if region.offset != 0 || modules.last().is_some_and(|last| last.range.end > region.range.start) {
            continue;
        }
        // A program may also map a library's file as data, and then no code lies where the headers say.
        let has_code = |module: &Module| {
            let following = regions[regions.partition_point(|r| r.range.start < module.range.start)..].iter();
            following
                .take_while(|r| r.range.start < module.range.end)
                .any(|r| r.is_code() && r.name == region.name)
        };
        let Some(mut module) = read_headers(memory, region).filter(has_code) else { continue };
        module.is_own = own_memory.iter().any(|own| module.range.contains(&own.start));
        if module.path == program {
            // This name still works when the file has been rebuilt since.
            (module.path, module.is_program) = (folder.join("exe"), true);
        }
        modules.push(module);
    }
    modules
}

fn read_headers(memory: &Memory, region: &Region) -> Option<Module> {
    let first_bytes = memory.bytes(region.range.start, FIRST_BYTES);
    let header = elf::FileHeader64::<NativeEndian>::parse(&first_bytes[..]).ok()?;
    // A tool that rewrites a library, as BOLT does PyTorch's, may move the table far from the header.
    let table = memory.bytes(
        region.range.start.checked_add(header.e_phoff(NativeEndian))?,
        usize::from(header.e_phnum(NativeEndian)) * size_of::<Segment>(),
    );
    let segments = pod::slice_from_all_bytes::<Segment>(&table).ok()?;
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type(NativeEndian) == kind);
    let bias = region
        .range
        .start
        .checked_sub(of_type(elf::PT_LOAD).next()?.p_vaddr(NativeEndian) & !(memory.page - 1))?;
    let (mut end, mut data) = (region.range.end, Vec::new());
    for segment in of_type(elf::PT_LOAD) {
        let start = bias.checked_add(segment.p_vaddr(NativeEndian))?;
        let range =
            start..start.checked_add(segment.p_memsz(NativeEndian)).filter(|end| end >> ADDRESS_BITS == 0)?;
        end = end.max(range.end);
        data.extend(segment.p_flags(NativeEndian).contains(elf::PF_W).then_some(range));
    }
    let thread_locals = of_type(elf::PT_TLS).find_map(|segment| {
        segment.p_memsz(NativeEndian).checked_next_multiple_of(segment.p_align(NativeEndian).max(1))
    });
    Some(Module {
        path: region.name.clone().into(),
        file_name: region.name.rsplit('/').next()?.trim_end_matches(" (deleted)").to_owned(),
        range: region.range.start..end,
        bias,
        data,
        thread_local_bytes: thread_locals.unwrap_or(0),
        is_program: false,
        is_own: false,
        first_bytes,
    })
}
