//! Finds what the stub needs in the process's C library.

use libc::pthread_mutex_t;

use crate::Refusal;
use crate::arch;
use crate::memory::{Area, Memory};
use crate::module::Module;

const FILE_NAMES: [&str; 6] = ["libc.so", "libc-2.", "libpthread", "libdl", "ld-linux", "ld-2."];
/// Tells glibc's own `dlopen` that it is not loading the program.
const RTLD_DLOPEN: u64 = 0x8000_0000;

/// What the stub needs around any call. What the process lacks is zero.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Essentials {
    pub errno_location: u64,
    /// How far from `errno` the thread keeps the pointer to its message for `dlerror`, from glibc 2.34.
    pub dlerror_distance: u64,
    pub try_lock: u64,
    pub unlock: u64,
    /// The loader's mutex. Without `libpthread` there is one thread, and the loader only counts.
    pub lock: u64,
}

pub struct Glibc {
    pub essentials: Essentials,
    pub dlopen: u64,
    pub dlopen_flags: u64,
    pub dlerror: u64,
    /// Where there is room for the stub, in code that is never unloaded.
    pub stub: u64,
}

pub fn is_part_of_glibc(area: &Area) -> bool {
    FILE_NAMES.iter().any(|name| area.file_name().starts_with(name))
}

impl Glibc {
    pub fn find(memory: &Memory, areas: &[Area]) -> Result<Self, Refusal> {
        // The loader maps the start of a library that it is only looking at, and a job may map any file.
        let is_loaded = |area: &&Area| areas.iter().any(|other| other.is_code && other.name == area.name);
        let parts = areas.iter().filter(|area| area.offset == 0 && is_part_of_glibc(area)).filter(is_loaded);
        // A second copy, which `dlmopen` makes, lies below the first.
        let parts: Vec<Module> = parts.rev().filter_map(|area| Module::at(memory, area)).collect();
        let find = |name| parts.iter().find_map(|part| part.find_symbol(name));
        let Some(loader_state) = find("_rtld_global") else { return Err(explain_absence(memory, areas)) };
        let address = |name| find(name).map_or(0, |symbol| symbol.start);

        let flags = (libc::RTLD_NOW | libc::RTLD_GLOBAL | libc::RTLD_NODELETE) as u64;
        // Before glibc 2.34 a program without `libdl` has only the C library's own.
        let (dlopen, dlopen_flags) = match address("dlopen") {
            0 => (address("__libc_dlopen_mode"), flags | RTLD_DLOPEN),
            dlopen => (dlopen, flags),
        };
        let (try_lock, unlock) = (address("pthread_mutex_trylock"), address("pthread_mutex_unlock"));
        let words =
            memory.read_list(loader_state.start, (loader_state.end - loader_state.start) as usize / 4);
        let lock = match words.as_deref().and_then(find_loader_lock) {
            _ if try_lock == 0 => 0,
            Some(offset) => loader_state.start + offset,
            None => {
                return Err(Refusal::Failed("this glibc's loader keeps its lock in an unknown place".into()));
            }
        };
        let (errno_location, dlerror) = (address("__errno_location"), address("dlerror"));
        if [errno_location, dlopen].contains(&0) {
            return Err(Refusal::NotGlibc);
        }
        let spaces = parts.iter().flat_map(Module::unused_code_space);
        let mut places = spaces.map(|space| space.start.next_multiple_of(16)..space.end);
        let stub = places
            .find(|place| place.start + arch::stub().len() as u64 <= place.end)
            .ok_or_else(|| Refusal::Failed("its C library has no unused room for leakscan's code".into()))?;
        // Both are thread-local, and so have offsets for addresses.
        let locals = find("__libc_dlerror_result").zip(find("errno"));
        let dlerror_distance = locals.map_or(0, |(message, errno)| message.start.wrapping_sub(errno.start));
        let essentials = Essentials { errno_location, dlerror_distance, try_lock, unlock, lock };
        Ok(Self { essentials, dlopen, dlopen_flags, dlerror, stub: stub.start })
    }

    /// The mutex that guards the loader's list of objects, which `dl_iterate_phdr` holds too. Or zero.
    pub fn list_lock(&self) -> u64 {
        if self.essentials.lock == 0 { 0 } else { self.essentials.lock + size_of::<pthread_mutex_t>() as u64 }
    }
}

fn explain_absence(memory: &Memory, areas: &[Area]) -> Refusal {
    let files = areas.iter().filter(|area| area.name.starts_with('/'));
    let modules: Vec<Module> = files.filter_map(|area| Module::at(memory, area)).collect();
    match &modules[..] {
        _ if areas.is_empty() => Refusal::Ended,
        [program] if !program.has_interpreter() => Refusal::Static,
        _ => Refusal::NotGlibc,
    }
}

/// Its offset in `_rtld_global`, which is private to glibc and differs between versions. In all of them the count of
/// namespaces is followed by this mutex and then another, and both are recursive.
fn find_loader_lock(words: &[u32]) -> Option<u64> {
    const MUTEX_WORDS: usize = size_of::<pthread_mutex_t>() / size_of::<u32>();
    const RECURSIVE: u32 = libc::PTHREAD_MUTEX_RECURSIVE as u32;
    let is_mutex = |words: &[u32]| matches!(words, [0..=2, _, _, _, RECURSIVE, rest @ ..] if rest.iter().all(|word| *word == 0));
    let is_there = |words: &[u32]| matches!(words, [1..=16, 0, mutexes @ ..] if mutexes.chunks(MUTEX_WORDS).all(is_mutex));
    let count_at = words.windows(2 + 2 * MUTEX_WORDS).step_by(2).position(is_there)?;
    Some(8 * (count_at as u64 + 1))
}
