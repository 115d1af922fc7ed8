//! Another process's memory. Once it has run a new program, every access fails.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use leakscan_symbols::UnchangedFile;
use object::Pod;

const LONGEST_STRING: usize = 1024;

pub struct Memory {
    folder: String,
    file: File,
}

/// A line of `maps`.
pub struct Area {
    pub range: Range<u64>,
    pub is_accessible: bool,
    pub is_code: bool,
    pub offset: u64,
    pub name: String,
}

impl Area {
    fn parse(line: &str) -> Option<Self> {
        let (mut fields, hex) = (line.splitn(6, ' '), |text| u64::from_str_radix(text, 16).ok());
        let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_accessible: !access.starts_with("---"),
            is_code: access.contains('x'),
            offset: hex(fields.next()?)?,
            name: fields.nth(2).unwrap_or_default().trim_start().to_owned(),
        })
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

impl Memory {
    /// `folder` is that of one of its living threads, below `/proc`.
    pub fn open(folder: String) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(format!("/proc/{folder}/mem"))?;
        Ok(Self { folder, file })
    }

    /// By address.
    pub fn areas(&self) -> Vec<Area> {
        let maps = fs::read(format!("/proc/{}/maps", self.folder)).unwrap_or_default();
        String::from_utf8_lossy(&maps).lines().filter_map(Area::parse).collect()
    }

    pub fn as_file(&self) -> Option<UnchangedFile> {
        UnchangedFile::from_file(self.file.try_clone().ok()?)
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.file.read_exact_at(bytes, address).ok()
    }

    pub fn read_list<T: Pod>(&self, address: u64, count: usize) -> Option<Vec<T>> {
        // Words are aligned for any ELF structure.
        let mut words = vec![0u64; (count * size_of::<T>()).div_ceil(size_of::<u64>())];
        let bytes = &mut object::bytes_of_slice_mut(&mut words)[..count * size_of::<T>()];
        self.read_into(address, bytes)?;
        Some(object::slice_from_bytes(bytes, count).ok()?.0.to_vec())
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        self.read_list(address, 1)?.pop()
    }

    pub fn read_string(&self, address: u64) -> String {
        let mut bytes = [0; LONGEST_STRING];
        let count = self.file.read_at(&mut bytes, address).unwrap_or(0);
        String::from_utf8_lossy(bytes[..count].split(|byte| *byte == 0).next().unwrap_or_default())
            .into_owned()
    }

    /// Copies a value with its padding, which has no bytes that Rust may look at.
    pub fn write_value<T>(&self, address: u64, value: &T) -> Option<()> {
        let (file, start) = (self.file.as_raw_fd(), std::ptr::from_ref(value).cast());
        // SAFETY: the kernel only reads the value.
        (unsafe { libc::pwrite(file, start, size_of::<T>(), address as i64) } == size_of::<T>() as isize)
            .then_some(())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Option<()> {
        self.file.write_all_at(bytes, address).ok()
    }
}
