//! Shared memory that outlives its mappings: files in `/dev/shm`, memfds and System V segments. The job is
//! charged for them, though no process has them resident.
//!
//! Holding such a file open would keep it alive. So the collector remembers where each was seen, by name or
//! by a process's descriptor, and looks there. What it holds beyond its counted mappings is put down to the
//! stack that first made or mapped it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use leakscan_protocol::shared_object_id;
use leakscan_trace::{Change, ProcessId, SiteId};
use rustix::time::{ClockId, clock_gettime};

use crate::host::{HostProcess, SharedObject, Sighting, Teardown};
use crate::system::budget::Budget;
use crate::system::shared_files::{self, FileId};

/// A file that is passed from process to process is looked for only where it was seen last.
const MOST_PLACES: usize = 4;
/// With this many unchecked, most of which are gone, they are checked without waiting for a measurement.
const MOST_UNCHECKED: usize = 1024;
/// Once so many searches in a row have shown that a stack's files were really gone, only one in so many is made.
const FREE_SEARCHES: u32 = 8;

struct Entry {
    site: SiteId,
    /// The process that it is counted in.
    owner: ProcessId,
    places: Vec<PathBuf>,
    /// Its length when it was last mapped, and the bytes of it that mappings count, if it has any.
    length: u64,
    mapped: Option<u64>,
    /// The memory that it took when last checked.
    bytes: u64,
    /// What the trace has of it.
    written: u64,
    is_queued: bool,
    is_gone: bool,
}

impl Entry {
    fn is_fully_mapped(&self) -> bool {
        self.mapped.is_some_and(|mapped| mapped >= self.length)
    }
}

pub struct Unmapped {
    /// By the clock of files' times. What was last changed before this is not the job's.
    started: Duration,
    entries: HashMap<SharedObject, Entry>,
    /// Those to check, the most urgent first.
    queue: VecDeque<SharedObject>,
    /// A measurement left some of them unchecked.
    is_behind: bool,
    fruitless_searches: HashMap<SiteId, u32>,
}

/// What a process is charged for unmapped objects.
#[derive(Clone, Copy, Default)]
pub struct UnmappedBytes {
    pub all: u64,
    /// The part in files of which another part is mapped.
    pub partly_mapped: u64,
}

impl Unmapped {
    pub fn new() -> Self {
        Self {
            started: clock_gettime(ClockId::RealtimeCoarse).try_into().unwrap_or_default(),
            entries: HashMap::default(),
            queue: VecDeque::new(),
            is_behind: false,
            fruitless_searches: HashMap::default(),
        }
    }

    /// Takes the objects that a process has told of.
    pub fn gather(&mut self, host: &mut HostProcess) {
        let Some(traced) = &mut host.traced else { return };
        for Sighting { object, site, descriptor, name, length, changed_ns } in
            traced.image.sightings.drain(..)
        {
            if changed_ns.is_some_and(|changed| Duration::from_nanos(changed) < self.started) {
                continue;
            }
            let entry = self.entries.entry(object).or_insert_with(|| Entry {
                site,
                owner: host.id,
                places: Vec::new(),
                length,
                mapped: None,
                bytes: 0,
                written: 0,
                is_queued: false,
                is_gone: false,
            });
            // A name outlasts the descriptors, so it goes to the end that is kept.
            let by_descriptor =
                descriptor.map(|number| shared_files::descriptor_path(host.handle.key.pid, number));
            entry
                .places
                .retain(|place| Some(place) != name.as_ref() && Some(place) != by_descriptor.as_ref());
            entry.places.splice(0..0, name.into_iter().chain(by_descriptor));
            entry.places.truncate(MOST_PLACES);
            (entry.length, entry.is_gone) = (length, false);
            if !std::mem::replace(&mut entry.is_queued, true) {
                self.queue.push_front(object);
            }
        }
        let pinned: HashSet<u64> = traced.image.pinned_files.drain(..).collect();
        if !pinned.is_empty() {
            self.forget_files(&pinned, host);
        }
    }

    /// For files of this process that are counted in another way.
    fn forget_files(&mut self, ids: &HashSet<u64>, host: &mut HostProcess) {
        let forgotten = self.entries.extract_if(|object, entry| {
            entry.owner == host.id && file_id(object).is_some_and(|id| ids.contains(&id))
        });
        host.state
            .file_changes
            .extend(forgotten.filter_map(|(_, entry)| change(entry.site, entry.written, 0)));
    }

    /// Passes a process's objects on to its heir, since its exit takes all that it had out of the trace.
    pub fn note_exit(&mut self, gone: &mut HostProcess, others: &mut [HostProcess]) {
        self.gather(gone);
        let Some(heir) = others.get_mut(heir_of(gone, others).unwrap_or(0)) else { return };
        for entry in self.entries.values_mut().filter(|entry| entry.owner == gone.id) {
            entry.owner = heir.id;
            heir.state.file_changes.extend(change(entry.site, 0, entry.written));
        }
    }

    /// A worker's last objects are mostly measured only once it has begun to exit, when its slices no longer count.
    fn bypass_leaving_owners(&mut self, hosts: &[HostProcess]) {
        let leaving = hosts.iter().filter(|host| is_leaving(host));
        let heirs: HashMap<_, _> =
            leaving.filter_map(|host| Some((host.id, hosts[heir_of(host, hosts)?].id))).collect();
        for entry in self.entries.values_mut().filter(|entry| entry.written == 0) {
            entry.owner = *heirs.get(&entry.owner).unwrap_or(&entry.owner);
        }
    }

    /// Brings the objects up to date after the mappings have been, and gives what each process is charged.
    pub fn update(&mut self, hosts: &mut [HostProcess], budget: Budget) -> HashMap<ProcessId, UnmappedBytes> {
        hosts.iter_mut().for_each(|host| self.gather(host));
        let (mut charged, mut mapped) =
            (HashMap::<_, UnmappedBytes>::default(), HashMap::<u64, u64>::default());
        if self.entries.is_empty() {
            return charged;
        }
        self.bypass_leaving_owners(hosts);
        let counted =
            hosts.iter().flat_map(|host| &host.traced).flat_map(|it| it.image.mappings.counted_objects());
        counted.for_each(|(object, bytes)| *mapped.entry(object).or_default() += bytes);
        for (object, entry) in &mut self.entries {
            let now = file_id(object).and_then(|id| mapped.get(&id)).copied();
            let has_changed = std::mem::replace(&mut entry.mapped, now) != now;
            if entry.is_fully_mapped() {
                entry.bytes = 0;
            } else if !std::mem::replace(&mut entry.is_queued, true) {
                if has_changed { self.queue.push_front(*object) } else { self.queue.push_back(*object) }
            }
        }
        self.check_queue(hosts, budget);
        self.is_behind = !self.queue.is_empty();

        let mut owners: HashMap<_, _> =
            hosts.iter_mut().map(|host| (host.id, &mut host.state.file_changes)).collect();
        self.entries.retain(|_, entry| {
            let Some(changes) = owners.get_mut(&entry.owner) else { return false };
            let bytes = entry.bytes.saturating_sub(entry.mapped.unwrap_or(0));
            changes.extend(change(entry.site, std::mem::replace(&mut entry.written, bytes), bytes));
            let sum = charged.entry(entry.owner).or_default();
            sum.all += bytes;
            sum.partly_mapped += if entry.mapped.is_some() { bytes } else { 0 };
            !entry.is_gone
        });
        charged
    }

    pub fn has_backlog(&self) -> bool {
        !self.queue.is_empty() && (self.is_behind || self.queue.len() >= MOST_UNCHECKED)
    }

    /// Checks the objects that are due, until the budget is spent.
    pub fn check_queue(&mut self, hosts: &[HostProcess], budget: Budget) {
        let (mut segments, mut missing) = (None, Vec::new());
        while let Some(object) = self.queue.pop_front() {
            let Some(entry) = self.entries.get_mut(&object) else { continue };
            entry.is_queued = false;
            let bytes = match object {
                _ if entry.is_fully_mapped() => continue,
                SharedObject::File(file) => entry.places.iter().find_map(|place| bytes_at(place, file)),
                // While it is attached, it is in the resident sets.
                SharedObject::Segment(id) => (segments.get_or_insert_with(shared_files::segments).get(&id))
                    .filter(|segment| segment.changed >= self.started.as_secs())
                    .map(|segment| if segment.is_attached { 0 } else { segment.bytes }),
            };
            (entry.bytes, entry.is_gone) = (bytes.unwrap_or(0), bytes.is_none());
            missing.extend(entry.is_gone.then_some(object));
            if budget.is_spent() {
                break;
            }
        }
        self.search(&missing, hosts, budget);
        for object in missing {
            if self.entries.get(&object).is_some_and(|entry| entry.is_gone && entry.written == 0) {
                self.entries.remove(&object);
            }
        }
        self.is_behind &= !self.queue.is_empty();
    }

    /// Looks for files that may have been renamed, or be open under another number or in another process.
    fn search(&mut self, missing: &[SharedObject], hosts: &[HostProcess], budget: Budget) {
        let files = missing.iter().filter_map(|object| match object {
            SharedObject::File(file) => Some((file.inode, self.entries.get(object)?)),
            SharedObject::Segment(_) => None,
        });
        let mut is_worthwhile = false;
        for site in files.clone().map(|(_, entry)| entry.site).collect::<HashSet<_>>() {
            let fruitless = self.fruitless_searches.entry(site).or_default();
            is_worthwhile |= *fruitless < FREE_SEARCHES || fruitless.is_multiple_of(FREE_SEARCHES);
            *fruitless += 1;
        }
        if !is_worthwhile {
            return;
        }
        let inodes: HashSet<u64> = files.clone().map(|(inode, _)| inode).collect();
        let names = files.flat_map(|(_, entry)| &entry.places).filter(|place| !place.starts_with("/proc"));
        let folders: HashSet<PathBuf> = names.filter_map(|name| Some(name.parent()?.to_owned())).collect();
        let renamed = folders.iter().flat_map(|folder| shared_files::names_in(folder));
        let renamed = renamed.take_while(|_| !budget.is_spent()).filter(|(inode, _)| inodes.contains(inode));
        let open = hosts.iter().flat_map(|host| shared_files::descriptor_paths(host.handle.key.pid));
        for place in renamed.map(|(_, name)| name).chain(open).take_while(|_| !budget.is_spent()) {
            if let Some((file, bytes)) = shared_files::file_at(&place)
                && let Some(entry) =
                    self.entries.get_mut(&SharedObject::File(file)).filter(|entry| entry.is_gone)
            {
                (entry.places, entry.bytes, entry.is_gone) = (vec![place], bytes, false);
                self.fruitless_searches.remove(&entry.site);
            }
        }
    }
}

/// Its id among the mappings.
fn file_id(object: &SharedObject) -> Option<u64> {
    match object {
        SharedObject::File(file) => Some(shared_object_id(file.device, file.inode)),
        SharedObject::Segment(_) => None,
    }
}

fn is_leaving(host: &HostProcess) -> bool {
    host.state.reading.is_none()
        || host.traced.as_ref().is_some_and(|traced| traced.teardown == Teardown::Written)
}

/// The position of its parent or, if that is leaving too, of the eldest process that stays.
fn heir_of(host: &HostProcess, hosts: &[HostProcess]) -> Option<usize> {
    let parent = hosts.iter().position(|other| Some(other.id) == host.parent && !is_leaving(other));
    parent.or_else(|| hosts.iter().position(|other| !is_leaving(other)))
}

fn bytes_at(place: &std::path::Path, wanted: FileId) -> Option<u64> {
    shared_files::file_at(place).filter(|(file, _)| *file == wanted).map(|(_, bytes)| bytes)
}

fn change(site: SiteId, from: u64, to: u64) -> Option<Change> {
    let (bytes, blocks) = (to as i64 - from as i64, i64::from(to > 0) - i64::from(from > 0));
    (bytes != 0).then_some(Change { site, bytes, blocks, ..Change::default() })
}
