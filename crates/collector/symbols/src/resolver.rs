//! Decides whether a file is the one that ran, and keeps recent ones open.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leakscan_trace::{Location, Module, Run, Symbol, Trace};

use crate::binary::Binary;
use crate::debug_file::SYSTEM_ROOT;
use crate::elf::Elf;
use crate::file::UnchangedFile;

const CACHED_BYTES: usize = 36 << 20;
/// Each keeps up to three descriptors open.
const CACHED_BINARIES: usize = 48;

/// Looks addresses up, and caches what it has read within a bound. It is not `Send`: make it on the
/// thread that uses it.
pub struct Resolver {
    created: SystemTime,
    root: Option<PathBuf>,
    debug_root: PathBuf,
    /// The most recently used is last.
    cache: VecDeque<(Module, Binary)>,
}

impl Default for Resolver {
    fn default() -> Self {
        Self::new()
    }
}

impl Resolver {
    /// A resolver for a run that starts now.
    pub fn new() -> Self {
        Self {
            created: SystemTime::now(),
            root: None,
            debug_root: SYSTEM_ROOT.into(),
            cache: VecDeque::new(),
        }
    }

    /// Looks for separate debug files under another folder than `/usr/lib/debug`.
    pub fn with_debug_root(self, folder: impl Into<PathBuf>) -> Self {
        Self { debug_root: folder.into(), ..self }
    }

    /// Takes all paths to begin at that folder, as a container's do.
    pub fn with_root(self, folder: PathBuf) -> Self {
        Self { debug_root: folder.join(SYSTEM_ROOT.trim_start_matches('/')), root: Some(folder), ..self }
    }

    fn path_of(&self, module: &Module) -> PathBuf {
        let path = Path::new(&module.path);
        self.root.as_ref().map_or(path.into(), |root| root.join(path.strip_prefix("/").unwrap_or(path)))
    }

    /// Like [`resolve_as_of`](Self::resolve_as_of), for files as they were when this resolver was made.
    pub fn resolve(&mut self, module: &Module, addresses: &[u64]) -> Option<Vec<Vec<Symbol>>> {
        self.resolve_as_of(module, addresses, Some(self.created))
    }

    /// The frames at each address, innermost first, and none where nothing covers it. Addresses are
    /// ELF virtual addresses inside the call instruction.
    ///
    /// None if the file is missing or is not the one that ran. A module without a build id is taken
    /// to be the same only if its file has not changed since `seen`, a time on this machine's clock
    /// no later than when the module was seen loaded.
    pub fn resolve_as_of(
        &mut self,
        module: &Module,
        addresses: &[u64],
        seen: Option<SystemTime>,
    ) -> Option<Vec<Vec<Symbol>>> {
        let is_vouched_for = |file: &UnchangedFile| {
            !module.build_id.is_empty() || seen.is_some_and(|time| file.predates(time))
        };
        let mut binary = match self.take_cached(module) {
            Some(binary) => Some(binary).filter(|binary| is_vouched_for(binary.file()))?,
            None => {
                let elf = Elf::open(&self.path_of(module))
                    .filter(|elf| elf.build_id == module.build_id && is_vouched_for(&elf.file))?;
                self.make_room(Binary::expected_bytes(&elf));
                Binary::read(&elf, &self.debug_root)
            }
        };

        // In address order, each compilation unit is parsed once.
        let mut order: Vec<usize> = (0..addresses.len()).collect();
        order.sort_unstable_by_key(|&index| addresses[index]);
        let mut frames = vec![Vec::new(); addresses.len()];
        for index in order {
            self.make_room(binary.held_bytes());
            frames[index] = binary.frames_at(addresses[index]);
        }
        if !binary.is_unchanged() {
            return None;
        }
        if binary.held_bytes() <= CACHED_BYTES {
            self.cache.push_back((module.clone(), binary));
        }
        Some(frames)
    }

    fn take_cached(&mut self, module: &Module) -> Option<Binary> {
        let index = self.cache.iter().position(|(cached, _)| cached == module)?;
        self.cache.remove(index).map(|(_, binary)| binary).filter(Binary::is_unchanged)
    }

    fn make_room(&mut self, wanted: usize) {
        let mut held: usize = self.cache.iter().map(|(_, binary)| binary.held_bytes()).sum();
        while held + wanted > CACHED_BYTES || self.cache.len() >= CACHED_BINARIES {
            let Some((_, oldest)) = self.cache.pop_front() else { break };
            held -= oldest.held_bytes();
        }
    }
}

/// Whether a trace's host is the machine that it is being read on.
pub fn is_this_machine(host: &str) -> bool {
    rustix::system::uname().nodename().to_bytes() == host.as_bytes()
}

/// When the run started, if it ran on this machine. Only then do files' times say anything about it.
fn local_start(run: &Run) -> Option<SystemTime> {
    let is_local = is_this_machine(&run.host);
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(run.started_unix_ms)).filter(|_| is_local)
}

/// Resolves the native locations that the collector left, where their files are still the ones that ran.
pub fn resolve_missing(trace: &mut Trace) {
    let mut missing = vec![(Vec::new(), Vec::new()); trace.modules.len()];
    for (index, location) in trace.locations.iter().enumerate() {
        if let (Location::Native { module: Some(module), address }, None) = (location, &trace.symbols[index])
        {
            let (indexes, addresses) = &mut missing[module.index()];
            indexes.push(index);
            addresses.push(*address);
        }
    }
    let seen = local_start(&trace.run);
    let mut resolver = Resolver::new();
    for (module, (indexes, addresses)) in trace.modules.iter().zip(missing) {
        if addresses.is_empty() {
            continue;
        }
        let resolved = resolver.resolve_as_of(module, &addresses, seen).unwrap_or_default();
        for (index, frames) in indexes.into_iter().zip(resolved) {
            trace.symbols[index] = Some(frames);
        }
    }
}
