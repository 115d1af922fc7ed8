//! An ELF file's build id and sections.

use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, ReadCache, elf, pod};
use rustix::process::{Resource, getrlimit};

use crate::file::UnchangedFile;
use crate::paged::PagedReader;

/// A compressed section that unpacks to more than this goes to a temporary file.
const UNPACKED_IN_MEMORY: u64 = 8 << 20;
/// Far above what debug information compresses by. Stops a damaged header from filling the disk.
const MAX_EXPANSION: u64 = 200;

pub struct Elf {
    pub path: PathBuf,
    pub file: UnchangedFile,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    sections: Vec<Section>,
}

pub struct Section {
    name: Vec<u8>,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    link: usize,
    compressed: bool,
}

impl Elf {
    /// None unless it is a 64-bit little-endian ELF file with its section headers in place.
    pub fn open(path: &Path) -> Option<Self> {
        let file = UnchangedFile::open(path)?;
        // Files such as those in /proc claim to be empty, and reading some of them blocks.
        if file.size() < size_of::<elf::FileHeader64<LittleEndian>>() as u64 {
            return None;
        }
        let (build_id, sections) = parse_headers(&file)?;
        Some(Self { path: path.into(), file, build_id, sections })
    }

    /// The file, if it begins with those bytes. They are a loaded module's first page, which holds its
    /// headers and its build id.
    pub fn open_loaded(path: &Path, first_bytes: &[u8]) -> Option<Self> {
        let (elf, mut stored) = (Self::open(path)?, Vec::new());
        elf.file.stream(0, first_bytes.len() as u64).read_to_end(&mut stored).ok()?;
        first_bytes.starts_with(&stored).then_some(elf)
    }

    /// A section that has contents in this file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes() && section.size > 0)
    }

    /// The strings of a symbol table.
    pub fn linked_section(&self, section: &Section) -> Option<&Section> {
        self.sections.get(section.link)
    }

    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or(self.section(".zdebug_info")).is_some()
    }

    /// The first bytes of a section that should be short, such as the link to a debug file.
    pub fn small_section(&self, name: &str) -> Option<Vec<u8>> {
        let section = self.section(name)?;
        let mut bytes = Vec::new();
        self.file.stream(section.offset, section.size.min(8192)).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// The bytes of a section as they are stored.
    pub fn stored_bytes(&self, section: &Section) -> PagedReader {
        PagedReader::from_file(self.file.clone(), section.offset, section.size)
    }

    /// A DWARF section, unpacked if need be. Empty if there is none.
    pub fn debug_section(&self, name: &str) -> io::Result<PagedReader> {
        if let Some(section) = self.section(name) {
            return if section.compressed {
                self.unpack_standard(section)
            } else {
                Ok(self.stored_bytes(section))
            };
        }
        match self.section(&name.replacen(".debug", ".zdebug", 1)) {
            Some(section) => self.unpack_gnu(section),
            None => Ok(PagedReader::from_bytes(Vec::new())),
        }
    }

    fn unpack_standard(&self, section: &Section) -> io::Result<PagedReader> {
        type Header = elf::CompressionHeader64<LittleEndian>;
        let mut stream = self.file.stream(section.offset, section.size);
        let mut words = [0u64; size_of::<Header>() / 8];
        stream.read_exact(pod::bytes_of_slice_mut(&mut words))?;
        let (header, _) =
            pod::from_bytes::<Header>(pod::bytes_of_slice(&words)).map_err(|()| damage_error())?;
        let size = header.ch_size.get(LittleEndian);
        match header.ch_type.get(LittleEndian) {
            elf::ELFCOMPRESS_ZLIB => unpack(flate2::read::ZlibDecoder::new(stream), size, section),
            elf::ELFCOMPRESS_ZSTD => unpack(zstd::Decoder::new(stream)?, size, section),
            _ => Err(damage_error()),
        }
    }

    /// The older form: "ZLIB", then the size, big-endian.
    fn unpack_gnu(&self, section: &Section) -> io::Result<PagedReader> {
        let mut stream = self.file.stream(section.offset.saturating_add(4), section.size);
        let mut size = [0; 8];
        stream.read_exact(&mut size)?;
        unpack(flate2::read::ZlibDecoder::new(stream), u64::from_be_bytes(size), section)
    }
}

fn parse_headers(file: &UnchangedFile) -> Option<(Vec<u8>, Vec<Section>)> {
    let data = &ReadCache::new(file.handle());
    let header = elf::FileHeader64::<LittleEndian>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let table = header.sections(endian, data).ok()?;

    // A debug file keeps its notes as sections, while its segments may point at nothing.
    let in_sections = table.iter().filter_map(|section| section.notes(endian, data).ok()?);
    let segments = header.program_headers(endian, data).unwrap_or_default();
    let in_segments = segments.iter().filter_map(|segment| segment.notes(endian, data).ok()?);
    let build_id = (in_sections.chain(in_segments))
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID)
        .map_or(Vec::new(), |note| note.desc().to_vec());

    let sections = table.iter().map(|section| {
        let (offset, size) = section.file_range(endian).unwrap_or_default();
        (offset.checked_add(size)? <= file.size()).then(|| Section {
            name: table.section_name(endian, section).unwrap_or_default().to_vec(),
            address: section.sh_addr(endian),
            offset,
            size,
            link: section.sh_link(endian) as usize,
            compressed: section.sh_flags(endian).contains(elf::SHF_COMPRESSED),
        })
    });
    Some((build_id, sections.collect::<Option<_>>()?))
}

fn unpack(decoder: impl Read, size: u64, stored: &Section) -> io::Result<PagedReader> {
    let mut decoder = decoder.take(size);
    if size <= UNPACKED_IN_MEMORY {
        let mut bytes = vec![0; size as usize];
        decoder.read_exact(&mut bytes)?;
        return Ok(PagedReader::from_bytes(bytes));
    }
    // Writing past the limit on file size would raise SIGXFSZ.
    let allowed = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if size > allowed.min(stored.size.saturating_mul(MAX_EXPANSION)) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut spill = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
    io::copy(&mut decoder, &mut spill)?;
    let file = UnchangedFile::from_file(spill.into_inner()?).filter(|file| file.size() == size);
    Ok(PagedReader::from_file(file.ok_or_else(damage_error)?, 0, size))
}

fn damage_error() -> io::Error {
    io::ErrorKind::InvalidData.into()
}
