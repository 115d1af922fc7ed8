//! Scans the Python objects of a process that cannot be asked to copy itself, because it is asleep.
//!
//! A helper process lays out the same address space, and fills in each piece from `/proc/<pid>/mem` when the
//! scan first touches it. So the scan, and the extensions' code that it calls, run as they would in a copy. The
//! process itself is neither stopped nor woken.

use std::ffi::CString;
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use leakscan_holders::{Moment, PythonRuntime, Tracked};
use leakscan_protocol::{COPY_NAME, Channel, Sampling};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Pid, getppid};

use super::copies::{CopyProcess, Subject};
use super::look::Look;
use super::python::{self, PythonAnswer};
use crate::shared_memory::SharedChannel;
use crate::system::procfs;

/// The hidden command that runs [`serve`].
const COMMAND: &str = "scan-idle";
const PIECE_BYTES: usize = 64 << 10;
/// The helper's own mappings may by chance lie where the process has some.
const ATTEMPTS: usize = 3;

/// Starts a helper, and waits for its answers.
pub(super) fn scan(pid: u32, runtime: u64, look: &Look) -> Result<Vec<PythonAnswer>, String> {
    for _ in 0..ATTEMPTS {
        let start = || {
            let (file, channel) = SharedChannel::create(Sampling::Adaptive)?;
            let mut command = Command::new("/proc/self/exe");
            command.args([COMMAND, &pid.to_string(), &runtime.to_string()]).env_remove("LD_PRELOAD");
            Ok((command.stdin(file).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, channel))
        };
        let (mut helper, channel) =
            start().map_err(|error: std::io::Error| format!("the scan could not start: {error}"))?;
        let copy = CopyProcess::new(Subject::new(Arc::new(channel), pid), 1, helper.id(), look.occasion);
        let found = python::scan(&copy, &look.groups);
        copy.stop();
        let _ = helper.wait();
        if found.is_ok() || copy.stop_reason.get().is_some() {
            return found;
        }
    }
    Err("the process was idle, and its memory could not be read from outside".into())
}

struct Replica {
    memory: File,
    /// By address, each with whether it holds code.
    areas: Vec<(Range<usize>, bool)>,
    channel: &'static Channel,
    collector: Option<Pid>,
}

static REPLICA: OnceLock<Replica> = OnceLock::new();

/// The helper's whole work. Its standard input is the channel.
pub fn serve(pid: u32, runtime: usize) -> Result<()> {
    let (collector, maps) = (getppid(), procfs::path(pid, "maps"));
    rustix::thread::set_name(COPY_NAME)?;
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let areas: Vec<_> = String::from_utf8_lossy(&fs::read(&maps)?).lines().filter_map(parse_area).collect();
    for (area, _) in &areas {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the address is only a hint, so no mapping is replaced.
        let address = unsafe { mm::mmap_anonymous(area.start as _, area.len(), ProtFlags::empty(), flags) }?;
        ensure!(address as usize == area.start, "the address space is taken");
    }
    let (input, access) = (std::io::stdin(), ProtFlags::READ | ProtFlags::WRITE);
    ensure!(
        rustix::fs::fstat(&input)?.st_size as usize >= size_of::<Channel>(),
        "only the collector may start this"
    );
    // SAFETY: a new mapping that is never unmapped, and any bytes are a valid channel.
    let channel = unsafe {
        &*mm::mmap(std::ptr::null_mut(), size_of::<Channel>(), access, MapFlags::SHARED, input.as_fd(), 0)?
            .cast::<Channel>()
    };
    // A sandbox that lets the collector read a process may not let the collector's children do so.
    let memory = File::open(procfs::path(pid, "mem")).context("cannot read the process")?;
    let maps = CString::new(maps.into_os_string().into_vec())?;
    REPLICA.get_or_init(|| Replica { memory, areas, channel, collector });
    // SAFETY: this process has one thread and no other work. The shim, which is of this build, keeps the
    // description at that address, and a bad read only ends the helper.
    unsafe {
        leakscan_holders::contain_faults(exit_unless_needed, fill_piece);
        let (runtime, tracked) = (&*(runtime as *const PythonRuntime), Tracked::at(Moment::Quiet));
        leakscan_holders::answer_request(&channel.holder_request, 1, Some(runtime), tracked, Some(&maps));
    }
    Ok(())
}

/// A private, readable area.
fn parse_area(line: &str) -> Option<(Range<usize>, bool)> {
    let ((start, rest), hex) = (line.split_once('-')?, |text| usize::from_str_radix(text, 16).ok());
    let (end, access) = rest.split_once(' ')?;
    let is_kernels = line.ends_with(']') && line.contains(" [v");
    match access.as_bytes() {
        [b'r', _, code, b'p', ..] if !is_kernels => Some((hex(start)?..hex(end)?, *code == b'x')),
        _ => None,
    }
}

fn exit_unless_needed() {
    let is_needed = |replica: &Replica| {
        replica.channel.holder_request.dismissed.load(Relaxed) == 0 && getppid() == replica.collector
    };
    if !REPLICA.get().is_some_and(is_needed) {
        // SAFETY: it is safe in a signal handler.
        unsafe { libc::_exit(0) };
    }
}

/// Runs in a signal handler. Returns whether the address has become readable.
fn fill_piece(address: usize) -> bool {
    /// A second fault at the same piece is not for lack of it.
    static LAST_PIECE: AtomicUsize = AtomicUsize::new(0);
    let fill = || {
        let Replica { memory, areas, .. } = REPLICA.get()?;
        let (area, is_code) = areas.get(areas.partition_point(|(area, _)| area.end <= address))?;
        let aligned = address - address % PIECE_BYTES;
        let piece = aligned.max(area.start)..(aligned + PIECE_BYTES).min(area.end);
        (area.contains(&address) && LAST_PIECE.swap(piece.start, Relaxed) != piece.start).then_some(())?;
        // SAFETY: the piece lies in a mapping that `serve` made for this, and that nothing else uses.
        unsafe {
            let protect = |access| mm::mprotect(piece.start as _, piece.len(), access).ok();
            protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
            let bytes = std::slice::from_raw_parts_mut(piece.start as *mut u8, piece.len());
            let count = memory.read_at(bytes, piece.start as u64).unwrap_or(0);
            if piece.start + count <= address {
                protect(MprotectFlags::empty());
                return None;
            }
            if *is_code { protect(MprotectFlags::READ | MprotectFlags::EXEC) } else { Some(()) }
        }
    };
    fill().is_some()
}
