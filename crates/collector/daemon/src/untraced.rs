//! Why the shim cannot follow a program.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use leakscan_trace::Untraced;
use object::Endianness;
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use rustix::process::{getegid, geteuid};

/// What in a program's file keeps the loader from preloading into it. For a script, its interpreter's.
pub fn untraced_reason(program: &Path) -> Option<Untraced> {
    let head = read_head(program)?;
    match head.strip_prefix(b"#!") {
        Some(line) => {
            let interpreter = line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty())?;
            let interpreter = Path::new(OsStr::from_bytes(interpreter));
            reason_of_binary(interpreter, &read_head(interpreter)?)
        }
        None => reason_of_binary(program, &head),
    }
}

/// The first page of a file. Empty if the file may be run but not read.
fn read_head(path: &Path) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    if let Ok(file) = File::open(path.is_file().then_some(path)?) {
        file.take(4096).read_to_end(&mut head).ok()?;
    }
    Some(head)
}

fn reason_of_binary(path: &Path, head: &[u8]) -> Option<Untraced> {
    let file = path.metadata().ok()?;
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw();
    if changes_user || changes_group {
        return Some(Untraced::Privileged);
    }
    let header = FileHeader64::<Endianness>::parse(head).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, head).ok()?;
    let has_interpreter = segments.iter().any(|segment| segment.p_type(endian) == PT_INTERP);
    // The loader, run as a program, has no interpreter but does preload.
    let is_loader = path.file_name()?.as_bytes().starts_with(b"ld-");
    (!has_interpreter && !is_loader).then_some(Untraced::Static)
}
