//! Naming a trace and claiming its file, so that no earlier one is lost.

mod closing;

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use closing::{Lock, RootState, await_change};
use leakscan_protocol::variables;
use leakscan_trace::Trace;

/// Fills in `%h`, `%p`, `%r` and `%%`. Without a launcher the rank is 0.
pub fn expand(template: &OsStr, pid: u32) -> PathBuf {
    let ranks = variables::RANKS.map(|name| (name, std::env::var_os(crate::options::os_str(name))));
    let variable =
        |wanted: &CStr| Some(ranks.iter().find(|(name, _)| *name == wanted)?.1.as_ref()?.as_bytes());
    let (mut name, mut rest) = (Vec::new(), template.as_bytes());
    while let Some((&first, after)) = rest.split_first() {
        let filled = match rest {
            [b'%', b'h', ..] => Some(rustix::system::uname().nodename().to_bytes().to_vec()),
            [b'%', b'p', ..] => Some(pid.to_string().into_bytes()),
            [b'%', b'r', ..] => Some(variables::rank(variable).unwrap_or(b"0").to_vec()),
            [b'%', b'%', ..] => Some(vec![b'%']),
            _ => None,
        };
        rest = &after[usize::from(filled.is_some())..];
        name.extend(filled.unwrap_or(vec![first]));
    }
    OsString::from_vec(name).into()
}

/// Lets the collector of a run that has just ended finish that file.
pub fn await_earlier(path: &Path) {
    let deadline = Instant::now() + RootState::Ended.patience();
    // A job that cannot be seen from here is most likely a running one, on another node.
    while let Some((file, lock, trace)) = open_if_being_written(path)
        && RootState::of(&trace) == RootState::Ended
        && await_change(&file, lock, &trace, deadline)
    {}
}

fn open_if_being_written(path: &Path) -> Option<(File, Lock, Trace)> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    let lock = Some(Lock::of(&file)).filter(|lock| *lock != Lock::Free)?;
    let trace = Trace::read(BufReader::new(&file)).unwrap_or_default();
    (lock == Lock::Held || lock.expects_more(&trace)).then_some((file, lock, trace))
}

/// Creates and locks the trace: under that name, or another if a running job has it.
pub(crate) fn claim_file(wanted: &Path, pid: u32) -> io::Result<(PathBuf, File)> {
    match wanted.metadata().map(|found| found.file_type()) {
        Ok(kind) if kind.is_char_device() => {
            return Ok((wanted.into(), File::options().write(true).open(wanted)?));
        }
        Ok(kind) if kind.is_dir() => return Err(ErrorKind::IsADirectory.into()),
        Ok(kind) if !kind.is_file() => return Err(io::Error::other("it is not a regular file")),
        _ => await_earlier(wanted),
    }
    let _folder_lock = lock_folder(wanted);
    let is_taken = open_if_being_written(wanted).is_some();
    if !is_taken && wanted.symlink_metadata().is_ok() {
        let earlier = (1..).map(|number| wanted.with_added_extension(number.to_string()));
        fs::rename(
            wanted,
            earlier.into_iter().find(|name| name.symlink_metadata().is_err()).unwrap_or_default(),
        )?;
    }
    let others = (0..).map(|attempt| other_name(wanted, pid, attempt));
    for name in [wanted.to_owned()].into_iter().filter(|_| !is_taken).chain(others) {
        match File::options().write(true).create_new(true).mode(0o600).open(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            // Some cluster file systems have no locks. A reader's is gone in a moment.
            created => return created.inspect(|file| _ = file.lock()).map(|file| (name, file)),
        }
    }
    unreachable!("the names never run out")
}

/// Locks the folder, so that two runs which start at once do not move each other's new file.
fn lock_folder(trace: &Path) -> Option<File> {
    let folder =
        File::open(trace.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")))
            .ok()?;
    // Others may lock folders too, and for longer.
    let deadline = Instant::now() + Duration::from_secs(2);
    while matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    Some(folder)
}

/// `trace.bin` becomes `trace-4242.bin`, then `trace-4242-1.bin`.
fn other_name(wanted: &Path, pid: u32, attempt: u32) -> PathBuf {
    let mut stem = wanted.file_stem().unwrap_or_default().to_owned();
    stem.push(if attempt == 0 { format!("-{pid}") } else { format!("-{pid}-{attempt}") });
    wanted.with_file_name(stem).with_added_extension(wanted.extension().unwrap_or_default())
}
