//! Reads another process through `/proc/PID/mem`. `process_vm_readv` would pin the pages, and so make a
//! copy-on-write copy take its own copies of them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::arch::{WORD, untagged};
use crate::budget::{Budget, Limit};

/// What is read at once among small blocks.
const WINDOW_BYTES: u64 = 32 << 10;
/// In a longer range, only the pages that have been written to are read.
const SPARSE_BYTES: u64 = 64 << 10;
const PAGES_PER_QUERY: u64 = 4096;
/// The bits of a `pagemap` entry that say "present" and "swapped".
const IS_BACKED: u64 = 3 << 62;

pub struct Memory {
    contents: File,
    pagemap: Option<File>,
    pub page: u64,
}

impl Memory {
    pub fn open(folder: &Path) -> Option<Self> {
        Some(Self {
            contents: File::open(folder.join("mem")).ok()?,
            pagemap: File::open(folder.join("pagemap")).ok(),
            page: rustix::param::page_size() as u64,
        })
    }

    /// As many of `count` bytes as can be read.
    pub fn bytes(&self, address: u64, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        let read = self.contents.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    /// Words come without tags, here and from a [`Reader`], since nearly all are read as pointers.
    pub fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; WORD as usize]; N];
        self.contents.read_exact_at(words.as_flattened_mut(), address).ok()?;
        Some(words.map(|word| untagged(u64::from_ne_bytes(word))))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.words(address).map(|[word]| word)
    }

    /// The parts of a range that may hold anything but zeros, or a file's own contents.
    pub fn written_parts(&self, range: Range<u64>, budget: &Budget) -> Result<Vec<Range<u64>>, Limit> {
        let Some(pagemap) = self.pagemap.as_ref().filter(|_| range.end > range.start + SPARSE_BYTES) else {
            return Ok(vec![range]);
        };
        let (mut parts, end) = (Vec::<Range<u64>>::new(), range.end.div_ceil(self.page));
        for first in (range.start / self.page..end).step_by(PAGES_PER_QUERY as usize) {
            budget.may_read()?;
            let mut entries = vec![[0; 8]; PAGES_PER_QUERY.min(end - first) as usize];
            let is_known = pagemap.read_exact_at(entries.as_flattened_mut(), first * 8).is_ok();
            for (entry, page) in entries.into_iter().zip(first..) {
                if is_known && u64::from_ne_bytes(entry) & IS_BACKED == 0 {
                    continue;
                }
                let part = range.start.max(page * self.page)..range.end.min((page + 1) * self.page);
                match parts.last_mut().filter(|last| last.end == part.start) {
                    Some(last) => last.end = part.end,
                    None => parts.push(part),
                }
            }
        }
        Ok(parts)
    }
}

/// Reads at rising addresses with few system calls.
pub struct Reader<'a> {
    memory: &'a Memory,
    budget: &'a Budget<'a>,
    start: u64,
    window: Vec<[u8; WORD as usize]>,
}

impl<'a> Reader<'a> {
    pub fn new(memory: &'a Memory, budget: &'a Budget<'a>) -> Self {
        Self { memory, budget, start: 0, window: Vec::new() }
    }

    /// The word at an aligned address. Nothing at or above `limit` is touched.
    #[inline]
    pub fn word(&mut self, address: u64, limit: u64) -> Result<u64, Limit> {
        Ok(untagged(u64::from_ne_bytes(self.words_from(address, limit)?[0])))
    }

    /// Calls `visit` with the address and the value of each word in the range that is not zero.
    #[inline]
    pub fn for_each_word(
        &mut self,
        range: Range<u64>,
        limit: u64,
        mut visit: impl FnMut(u64, u64) -> Result<(), Limit>,
    ) -> Result<(), Limit> {
        let mut read = |reader: &mut Self, part: Range<u64>, limit: u64| {
            let mut address = part.start.next_multiple_of(WORD);
            while address + WORD <= part.end {
                for word in
                    reader.words_from(address, limit)?.iter().take(((part.end - address) / WORD) as usize)
                {
                    if *word != [0; _] {
                        visit(address, untagged(u64::from_ne_bytes(*word)))?;
                    }
                    address += WORD;
                }
            }
            Ok(())
        };
        if range.end <= range.start + SPARSE_BYTES {
            return read(self, range, limit);
        }
        let parts = self.memory.written_parts(range, self.budget)?;
        parts.into_iter().try_for_each(|part| read(self, part.clone(), part.end))
    }

    /// At least one.
    #[inline]
    fn words_from(&mut self, address: u64, limit: u64) -> Result<&[[u8; WORD as usize]], Limit> {
        if (address.wrapping_sub(self.start) / WORD) as usize >= self.window.len() {
            self.move_window(address, limit)?;
        }
        Ok(&self.window[((address - self.start) / WORD) as usize..])
    }

    /// A page that cannot be read, such as one that a copy does not inherit, counts as zeros.
    fn move_window(&mut self, address: u64, limit: u64) -> Result<(), Limit> {
        self.budget.may_read()?;
        self.window.resize((limit.saturating_sub(address).clamp(WORD, WINDOW_BYTES) / WORD) as usize, [0; _]);
        let read = self.memory.contents.read_at(self.window.as_flattened_mut(), address).unwrap_or(0);
        self.window.truncate(read / WORD as usize);
        if self.window.is_empty() {
            self.window
                .resize((self.memory.page - address % self.memory.page).div_ceil(WORD) as usize, [0; _]);
        }
        self.start = address;
        Ok(())
    }
}
