//! A reader for gimli that keeps only a few pages of a section in memory.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId, Result};

use crate::file::UnchangedFile;

const PAGE_BYTES: usize = 8 << 10;
const CACHED_PAGES: usize = 16;
/// No string or expression that a look-up needs comes near this.
const MAX_SLICE_BYTES: usize = 1 << 20;

/// A range of a section. Clones share the section's pages.
#[derive(Clone)]
pub struct PagedReader {
    section: Rc<Contents>,
    start: usize,
    end: usize,
}

enum Contents {
    Memory(Vec<u8>),
    File(Box<FilePages>),
}

struct FilePages {
    file: UnchangedFile,
    offset: u64,
    size: usize,
    /// Page n lives in slot n modulo the length.
    slots: RefCell<[Page; CACHED_PAGES]>,
    loaded_bytes: Cell<usize>,
}

#[derive(Default)]
struct Page {
    number: Option<usize>,
    bytes: Vec<u8>,
}

impl FilePages {
    #[cold]
    fn load_page(&self, page: &mut Page, number: usize) -> Result<()> {
        let start = number * PAGE_BYTES;
        page.number = None;
        page.bytes.resize(PAGE_BYTES.min(self.size - start), 0);
        self.file.handle().read_exact_at(&mut page.bytes, self.offset + start as u64)?;
        page.number = Some(number);
        self.loaded_bytes.set(self.loaded_bytes.get() + page.bytes.len());
        Ok(())
    }
}

impl PagedReader {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { start: 0, end: bytes.len(), section: Rc::new(Contents::Memory(bytes)) }
    }

    pub fn from_file(file: UnchangedFile, offset: u64, size: u64) -> Self {
        let size = size as usize;
        let pages = FilePages { file, offset, size, slots: RefCell::default(), loaded_bytes: Cell::new(0) };
        Self { section: Rc::new(Contents::File(Box::new(pages))), start: 0, end: size }
    }

    /// The memory that the section takes.
    pub fn held_bytes(&self) -> usize {
        match &*self.section {
            Contents::Memory(bytes) => bytes.len(),
            Contents::File(pages) => pages.loaded_bytes.get().min(PAGE_BYTES * CACHED_PAGES),
        }
    }

    /// How much of the section may have been looked at so far.
    pub fn visited_bytes(&self) -> usize {
        match &*self.section {
            Contents::Memory(bytes) => bytes.len(),
            Contents::File(pages) => pages.loaded_bytes.get(),
        }
    }

    /// Lends some bytes from `position`, which is below `self.end`: at least one, and none past it.
    #[inline]
    fn with_bytes<T>(&self, position: usize, visit: impl FnOnce(&[u8]) -> T) -> Result<T> {
        match &*self.section {
            Contents::Memory(bytes) => Ok(visit(&bytes[position..self.end])),
            Contents::File(pages) => {
                let number = position / PAGE_BYTES;
                let page = &mut pages.slots.borrow_mut()[number % CACHED_PAGES];
                if page.number != Some(number) {
                    pages.load_page(page, number)?;
                }
                let bytes = &page.bytes[position % PAGE_BYTES..];
                Ok(visit(&bytes[..bytes.len().min(self.end - position)]))
            }
        }
    }

    #[inline]
    fn require_bytes(&self, len: usize) -> Result<()> {
        if len <= self.len() { Ok(()) } else { Err(Error::UnexpectedEof(self.offset_id())) }
    }
}

impl fmt::Debug for PagedReader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PagedReader({}..{})", self.start, self.end)
    }
}

impl Reader for PagedReader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.end = self.start;
    }

    fn truncate(&mut self, len: usize) -> Result<()> {
        self.require_bytes(len)?;
        self.end = self.start + len;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    /// gimli calls this only to word its error messages, which are never shown.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut searched = 0;
        while searched < self.len().min(MAX_SLICE_BYTES) {
            let search = |bytes: &[u8]| bytes.iter().position(|&b| b == byte).ok_or(bytes.len());
            match self.with_bytes(self.start + searched, search)? {
                Ok(index) => return Ok(searched + index),
                Err(count) => searched += count,
            }
        }
        Err(Error::UnexpectedEof(self.offset_id()))
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        self.require_bytes(len)?;
        self.start += len;
        Ok(())
    }

    fn split(&mut self, len: usize) -> Result<Self> {
        let start = self.start;
        self.skip(len)?;
        Ok(Self { section: self.section.clone(), start, end: self.start })
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        if self.len() > MAX_SLICE_BYTES {
            return Err(Error::UnsupportedOffset);
        }
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        self.require_bytes(1)?;
        let byte = self.with_bytes(self.start, |bytes| bytes[0])?;
        self.start += 1;
        Ok(byte)
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        self.require_bytes(buffer.len())?;
        while !buffer.is_empty() {
            let count = self.with_bytes(self.start, |bytes| {
                let count = bytes.len().min(buffer.len());
                buffer[..count].copy_from_slice(&bytes[..count]);
                count
            })?;
            self.start += count;
            buffer = &mut buffer[count..];
        }
        Ok(())
    }
}
