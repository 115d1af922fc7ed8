//! Finds the separate files that hold a binary's debug information, where gdb would.

use std::ffi::{CStr, OsStr};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::elf::Elf;

/// The system's folder of debug files.
pub const SYSTEM_ROOT: &str = "/usr/lib/debug";

/// The debug file of a stripped binary. `root` is the system's folder of them.
pub fn find(binary: &Elf, root: &Path) -> Option<Elf> {
    by_build_id(&binary.build_id, root).or_else(|| by_debug_link(binary, root))
}

/// The file into which dwz moved what several debug files share.
pub fn find_shared(debug: &Elf, root: &Path) -> Option<Elf> {
    let link = debug.small_section(".gnu_debugaltlink")?;
    let (name, build_id) = split_name(&link)?;
    let named = debug.path.canonicalize().ok().and_then(|path| Elf::open(&path.parent()?.join(name)));
    named.filter(|shared| shared.build_id == build_id).or_else(|| by_build_id(build_id, root))
}

fn by_build_id(build_id: &[u8], root: &Path) -> Option<Elf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Elf::open(&root.join(format!(".build-id/{first:02x}/{rest}.debug")))
        .filter(|debug| debug.build_id == build_id)
}

fn by_debug_link(binary: &Elf, root: &Path) -> Option<Elf> {
    let link = binary.small_section(".gnu_debuglink")?;
    let (name, rest) = split_name(&link)?;
    let checksum = u32::from_le_bytes(*rest.last_chunk()?);
    let path = binary.path.canonicalize().ok()?;
    let folder = path.parent()?;
    let folders: [PathBuf; 3] =
        [folder.into(), folder.join(".debug"), root.join(folder.strip_prefix("/").ok()?)];
    (folders.iter().map(|folder| folder.join(name)))
        .filter(|candidate| *candidate != path)
        .filter_map(|candidate| Elf::open(&candidate))
        .find(|debug| checksum_of(debug) == Some(checksum))
}

fn split_name(link: &[u8]) -> Option<(&OsStr, &[u8])> {
    let name = CStr::from_bytes_until_nul(link).ok()?.to_bytes();
    Some((OsStr::from_bytes(name), &link[name.len() + 1..]))
}

fn checksum_of(elf: &Elf) -> Option<u32> {
    let mut stream = BufReader::with_capacity(1 << 16, elf.file.stream(0, u64::MAX));
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let bytes = stream.fill_buf().ok()?;
        if bytes.is_empty() {
            return Some(hasher.finalize());
        }
        hasher.update(bytes);
        let count = bytes.len();
        stream.consume(count);
    }
}
