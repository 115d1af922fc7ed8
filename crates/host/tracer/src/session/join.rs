//! The handshake with the collector.

use core::ffi::c_int;
use core::time::Duration;

use leakscan_loader::{LoadedObject, loaded_objects};
use leakscan_protocol::{ANALYZER_NOTE, BACKLOG, Channel, FixedText, Hello, REPLY_BYTES, RunPage, RunState};

use super::error::{JoinError, join_error};
use super::socket::{
    Received, connect_to_run, may_be_own_user, open_listener, open_socket, receive_message, send_message,
};
use super::timeout::{Stopwatch, TIMEOUT};
use super::{environment, launch};
use crate::sys::{self, Descriptor, syscall};
use crate::{arch, modules, real};

/// The timeout for a collector that is starting, which may first wait for an earlier run's collector to
/// finish its file.
const START_TIMEOUT: Duration = Duration::from_secs(45);

pub struct SharedMemory {
    pub run: &'static RunPage,
    pub channel: *mut Channel,
    pub channel_bytes: usize,
}

/// Joins the run, and first starts it if this is the first process. A fork child passes the run's page that
/// it inherited. On failure this prints the reason.
pub fn join_run(inherited: Option<&'static RunPage>) -> Option<SharedMemory> {
    if inherited.map_or_else(is_analyzer, |run| run.state() != RunState::Recording) {
        return None;
    }
    let join_error = match try_join(inherited) {
        Ok(shared) => return Some(shared),
        Err(join_error) => join_error,
    };
    inherited.inspect(|run| run.note_missing_process());
    let is_told = !join_error.as_bytes().is_empty() && !crate::attach::is_loaded_late();
    if is_told && inherited.is_none_or(RunPage::claim_warning) {
        sys::print_warning(&[b"not tracing: ", join_error.as_bytes()]);
    }
    None
}

pub fn try_join(inherited: Option<&'static RunPage>) -> Result<SharedMemory, JoinError> {
    // SAFETY: only the first image of a process has no address, and one thread joins.
    let (address, is_root) = environment::run_address()
        .map_or_else(|| unsafe { environment::choose_address() }, |known| (known, false));
    let listener = if is_root {
        Some(open_listener(&address).ok_or(join_error("cannot open a local socket"))?)
    } else {
        None
    };
    let socket = open_socket().ok_or(join_error("cannot open a local socket"))?;
    if !connect_to_run(&socket, &address) {
        return Err(if is_root { join_error("cannot connect to a local socket") } else { FixedText::EMPTY });
    }
    if !may_be_own_user(&socket) {
        return Err(FixedText::EMPTY);
    }
    let allocator = real::foreign_allocator().map_or(&[][..], modules::file_name);
    let forked = inherited.is_some().into();
    let hello =
        Hello { protocol: Hello::PROTOCOL, pid: sys::pid(), forked, allocator: FixedText::of(&[allocator]) };
    send_message(&socket, hello.as_bytes());
    if let Some(listener) = listener {
        launch::launch_collector(listener)?;
    }
    let [run, channel] = receive_reply(&socket, is_root)?;
    let unmappable = || join_error("cannot map the collector's memory");
    let run = match inherited {
        Some(run) => run,
        // SAFETY: the mapping has that size and is never unmapped, and any bytes are a valid page.
        None => unsafe { &*map_shared_file(&run, size_of::<RunPage>()).ok_or_else(unmappable)? },
    };
    // The size comes from the file and not from the settings, which any host could have overwritten.
    // SAFETY: it takes no pointers.
    let channel_bytes = unsafe { syscall!(SYS_lseek, channel.0, 0, libc::SEEK_END) } as usize;
    Ok(SharedMemory {
        run,
        channel: map_shared_file(&channel, channel_bytes).ok_or_else(unmappable)?,
        channel_bytes,
    })
}

/// Fills the listener's backlog when the collector does not answer, so that later processes fail at once
/// instead of each waiting. False if another process has done so already, and has told the user.
pub fn fill_listener_backlog() -> bool {
    let Some(address) = environment::run_address() else { return true };
    let try_connect = |_: &c_int| open_socket().is_some_and(|socket| connect_to_run(&socket, &address));
    (0..=BACKLOG).take_while(try_connect).count() > 0 || sys::errno() != libc::EAGAIN
}

/// Whether the main program carries leakscan's note.
fn is_analyzer() -> bool {
    let headers = loaded_objects().next().and_then(LoadedObject::program_headers);
    let mut segments = headers.into_iter().flat_map(|headers| headers.contents_of(libc::PT_NOTE));
    segments.any(|(notes, _)| notes.windows(ANALYZER_NOTE.0.len()).any(|note| note == ANALYZER_NOTE.0))
}

/// Waits for the collector's reply, and returns its two descriptors: the run's page and this process's
/// channel.
fn receive_reply(socket: &Descriptor, is_root: bool) -> Result<[Descriptor; 2], JoinError> {
    let mut waited = Stopwatch::new();
    let mut ready = libc::pollfd { fd: socket.0, events: libc::POLLIN, revents: 0 };
    while arch::poll_descriptor(&mut ready, 100) <= 0 {
        if waited.read_elapsed() > if is_root { START_TIMEOUT } else { TIMEOUT } {
            send_message(socket, b"gave up");
            return Err(join_error(if fill_listener_backlog() {
                "the collector does not answer"
            } else {
                ""
            }));
        }
    }
    let mut text = [0u8; REPLY_BYTES];
    let Received { length, files, sender } = receive_message(socket, &mut text);
    if length > 0 && sender.is_some_and(|user| user != sys::user()) {
        return Err(FixedText::EMPTY);
    }
    match (files, length) {
        ([Some(run), Some(channel)], _) => {
            // If the host has closed its standard error, one of these may have got that number.
            if let [_, remark @ ..] = sys::at_most(&text, length)
                && !remark.is_empty()
                && ![socket, &run, &channel].iter().any(|file| file.0 == libc::STDERR_FILENO)
            {
                sys::print_warning(&[remark]);
            }
            Ok([run, channel])
        }
        (_, 1) => Err(join_error("too many open files")),
        (_, 2..) => Err(FixedText::of(&[sys::at_most(&text, length)])),
        _ if is_root => Err(join_error("the collector did not start; is LEAKSCAN_BIN the leakscan program?")),
        _ => Err(FixedText::EMPTY),
    }
}

fn map_shared_file<T>(file: &Descriptor, bytes: usize) -> Option<*mut T> {
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let memory = unsafe {
        syscall!(SYS_mmap, 0, bytes, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, file.0, 0)
    };
    (memory != -1).then_some(memory as *mut T)
}
