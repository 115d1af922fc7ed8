//! The shim that this program carries, as a file that can be preloaded.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use leakscan_protocol::variables::hash_bytes;
use leakscan_protocol::{ANALYZER_NOTE, AnalyzerNote};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

pub static SHIM: &[u8] = include_bytes!(env!("LEAKSCAN_SHIM"));
const NAME: &str = "libleakshim.so";
const FOLDERS_TRIED: u64 = 8;

/// Keeps a shim that is preloaded into this program from tracing it.
#[used]
#[unsafe(link_section = ".note.leakscan")]
static NOTE: AnalyzerNote = ANALYZER_NOTE;

pub fn own_program() -> Result<PathBuf> {
    env::current_exe().context("cannot find the leakscan program itself")
}

/// A copy of the shim with this program beside it, which is where the shim looks.
pub fn shim_path() -> Result<PathBuf> {
    let program = own_program()?;
    let beside = program.with_file_name(NAME);
    if program.ends_with("leakscan") && can_preload(&beside) && is_shim(&beside) {
        return Ok(beside);
    }
    let folder = |name| env::var_os(name).map(PathBuf::from);
    let caches = [folder("XDG_CACHE_HOME"), folder("HOME").map(|home| home.join(".cache"))];
    let caches = caches.into_iter().flatten().map(|cache| cache.join("leakscan"));
    unpack_in_first(caches.chain(public_places(folder("TMPDIR"))), &program).map_err(|failures| {
        anyhow!("found no place for the shim ({failures}); set XDG_CACHE_HOME to a folder of yours")
    })
}

/// A copy for a job that has another user or other files than the one who set the variables.
pub fn public_shim_path(program: &Path) -> Result<PathBuf> {
    unpack_in_first(public_places(None), program).map_err(|failures| {
        anyhow!(
            "found no place for the shim among its files ({failures}); give it a /tmp that it can write to"
        )
    })
}

fn public_places(first: Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let places = first.into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    places.map(|place| place.join(format!("leakscan-{}", geteuid().as_raw())))
}

/// The error says what is wrong with each place.
fn unpack_in_first(places: impl Iterator<Item = PathBuf>, program: &Path) -> Result<PathBuf, String> {
    let mut failures = Vec::new();
    for place in places.filter(|place| can_preload(place)) {
        match unpack_shim(&place, program, geteuid().as_raw()) {
            Ok(shim) => return Ok(shim),
            Err(error) => failures.push(format!("{}: {error}", place.display())),
        }
    }
    Err(failures.join("; "))
}

/// The loader splits its list at spaces and colons.
fn can_preload(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte))
}

fn is_shim(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == SHIM)
}

fn unpack_shim(place: &Path, program: &Path, user: u32) -> io::Result<PathBuf> {
    let create = |folder: &Path| DirBuilder::new().recursive(true).mode(0o755).create(folder);
    create(place)?;
    let found = place.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others could change it"));
    }
    if statvfs(place)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let build = hash_bytes(hash_bytes(0, SHIM), program.as_os_str().as_bytes());
    // A file that is damaged, or cannot be read just now, is passed over.
    for attempt in 0..FOLDERS_TRIED {
        let folder = place.join(format!("{:016x}", build.wrapping_add(attempt)));
        let shim = folder.join(NAME);
        create(&folder)?;
        write_shim_unless_present(&folder)?;
        if is_shim(&shim) {
            return unless_present(symlink(program, folder.join("leakscan"))).map(|()| shim);
        }
    }
    Err(io::Error::other("the copies in it are damaged"))
}

/// It never replaces a file: on NFS, jobs that have the old one mapped on other machines would die of SIGBUS.
fn write_shim_unless_present(folder: &Path) -> io::Result<()> {
    let shim = folder.join(NAME);
    if shim.symlink_metadata().is_ok() {
        return Ok(());
    }
    // Ranks start at once, and must never load a file that is half written.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(SHIM)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    // Other machines see only what has reached the server.
    draft.as_file().sync_all()?;
    unless_present(draft.persist_noclobber(shim).map(drop).map_err(Into::into))
}

/// Another process may have been first.
fn unless_present(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
