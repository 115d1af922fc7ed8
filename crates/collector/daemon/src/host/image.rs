//! The state of one program image (a process between two calls of `exec`), and how each event changes it.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use leakscan_protocol::{Backing, BlockEvent, CELL_SOURCE_BYTES, Event, MemoryKind, StackId};
use leakscan_trace::{Cell, Change, Marker, Peak, ProcessId, Record, SiteId, Untraced};

use super::frames::PythonCode;
use super::markers::MarkerCounts;
use super::sightings::{SharedObject, Sighting};
use super::stacks::{StackDefinition, Stacks};
use super::unjoined::Unjoined;
use super::work::{WorkCounts, WorkThinning};
use crate::arch::huge_page_size;
use crate::holders::Snapshot;
use crate::interner::Interner;
use crate::live_set::{
    ADDRESS_SPACE, Allocation, Blocks, Mapping, Mappings, PeakFilter, Pinned, RunClock, Tallies, TallyId,
    TouchLimits,
};
use crate::system::identity::ProcessIdentity;
use crate::system::residency::ScanRange;
use crate::system::shared_files::FileId;
use crate::trace_writer::decode_text;
use crate::untraced::untraced_reason;

/// What events need from the rest of the collector.
pub struct EventContext<'a> {
    pub interner: &'a mut Interner,
    pub work_thinning: &'a mut WorkThinning,
    pub now: RunClock,
    pub period: Duration,
}

/// An event that needs a slice before the next is read.
pub struct Request {
    pub kind: RequestKind,
    /// Zero if the host does not wait.
    pub ticket: u32,
}

impl Request {
    /// Whether the host does no more work until this has been served, so that its counters belong to this
    /// place in its ring.
    pub fn holds_work_still(&self) -> bool {
        self.ticket != 0 || matches!(self.kind, RequestKind::Teardown | RequestKind::Exiting)
    }
}

pub enum RequestKind {
    Marker(Marker),
    /// A marker that ends no slice.
    Thinned,
    /// A unit of work is done.
    Work,
    Flush,
    /// The host has copied itself, for a look for holders.
    Snapshot(Snapshot),
    Teardown,
    Exiting,
}

/// A program that the shim cannot follow.
pub struct UntracedExec {
    /// As the host numbers it.
    pub pid: u32,
    pub program: PathBuf,
    pub reason: Untraced,
}

/// An event that cannot be parsed, or that no working shim would write.
pub struct EventParseError;

pub struct Image {
    id: ProcessId,
    pub has_glibc_heap: bool,
    stacks: Stacks,
    pub tallies: Tallies,
    pub blocks: Blocks,
    pub mappings: Mappings,
    pinned: Pinned,
    unjoined: Unjoined,
    /// Whether it has made a CUDA call that pins or releases memory.
    pub has_used_cuda: bool,
    pub peaks: PeakFilter,
    pub markers: MarkerCounts,
    pub work: WorkCounts,
    /// The pieces so far of the next cell's source.
    cell_source: Vec<u8>,
    /// The shim's tables, and where the channel is mapped.
    pub own_memory: Vec<Range<u64>>,
    pub channel_address: u64,
    pub exit_code: Option<u8>,
    pub untraced_execs: Vec<UntracedExec>,
    pub sightings: Vec<Sighting>,
    /// The ids of shared files that have turned out to be pinned memory.
    pub pinned_files: Vec<u64>,
}

fn checked_range(address: u64, length: u64) -> Result<Range<u64>, EventParseError> {
    if address.max(length) < ADDRESS_SPACE { Ok(address..address + length) } else { Err(EventParseError) }
}

impl Image {
    pub fn new(
        id: ProcessId,
        identity: &ProcessIdentity,
        has_glibc_heap: bool,
        forked_from: Option<&Self>,
    ) -> Self {
        let mut tallies = Tallies::default();
        Self {
            id,
            has_glibc_heap,
            stacks: Stacks::new(identity, &mut tallies),
            tallies,
            blocks: forked_from.map(|parent| parent.blocks.for_fork_child()).unwrap_or_default(),
            mappings: forked_from.map(|parent| parent.mappings.for_fork_child()).unwrap_or_default(),
            pinned: Pinned::default(),
            unjoined: Unjoined::default(),
            has_used_cuda: false,
            peaks: PeakFilter::default(),
            markers: MarkerCounts::default(),
            work: WorkCounts::default(),
            cell_source: Vec::new(),
            own_memory: Vec::new(),
            channel_address: 0,
            exit_code: None,
            untraced_execs: Vec::new(),
            sightings: Vec::new(),
            pinned_files: Vec::new(),
        }
    }

    /// The site of a stack whose memory an object could own.
    pub fn owned_site(&self, tally: TallyId) -> Option<SiteId> {
        self.stacks.owned_site(tally)
    }

    pub fn is_thread_stack(&self, tally: TallyId) -> bool {
        self.stacks.is_thread_stack(tally)
    }

    /// The site of a stack, which is added to the trace if need be.
    pub fn intern_site(&mut self, tally: TallyId, interner: &mut Interner) -> SiteId {
        self.stacks.site_of(tally, false, interner)
    }

    /// The large blocks and the mappings to scan: all, or only the new ones.
    pub fn ranges_to_scan(&self, all: bool) -> impl Iterator<Item = ScanRange> {
        self.blocks.ranges_to_scan(all, &self.tallies).chain(self.mappings.ranges_to_scan(all))
    }

    /// The peak of the slice that is about to end, if it is worth a record. `limits` is given the
    /// mappings, and called only if it is needed.
    pub fn take_peak(
        &mut self,
        limits: impl FnOnce(&Mappings) -> TouchLimits,
        interner: &mut Interner,
    ) -> Option<Peak> {
        let state = self.peaks.select_peak(&self.tallies, || limits(&self.mappings))?;
        let time_ns = state.time_ns;
        let changes = state.into_changes(|tally, late| self.stacks.site_of(tally, late, interner));
        Some(Peak { process: self.id, time_ns, changes })
    }

    /// Ends the slice.
    pub fn take_changes(&mut self, interner: &mut Interner) -> Vec<Change> {
        self.tallies.take_changes(|tally, late| self.stacks.site_of(tally, late, interner))
    }

    /// Starts a generation if one is due, right after a slice.
    pub fn forget_unused_stacks(&mut self, interner: &mut Interner) -> bool {
        let is_due = self.stacks.is_generation_over(self.blocks.count_live());
        if is_due {
            let in_use = self.blocks.tallies_in_use().chain(self.mappings.tallies_in_use());
            self.stacks.start_generation(in_use, &mut self.tallies, interner);
        }
        is_due
    }

    #[inline(always)]
    pub fn apply_block(&mut self, event: BlockEvent) -> Result<(), EventParseError> {
        match event {
            BlockEvent::Allocate { address, size, chance, home, stack } => {
                let (tally, memory) = self.stacks.tally_of(stack).ok_or(EventParseError)?;
                let has_header = self.has_glibc_heap && memory == MemoryKind::Heap;
                let allocation = Allocation { size, chance, home, has_header, tally };
                self.blocks.allocate(address, allocation, &mut self.tallies);
            }
            BlockEvent::Free { address } => _ = self.blocks.free(address, &mut self.tallies),
        }
        Ok(())
    }

    #[inline(never)]
    pub fn apply_event(
        &mut self,
        event: Event,
        context: &mut EventContext,
    ) -> Result<Option<Request>, EventParseError> {
        let request = |kind, ticket| Ok(Some(Request { kind, ticket }));
        let tallies = &mut self.tallies;
        match event {
            Event::Joined { own_memory, channel, own_module } => {
                let ranges =
                    own_memory.as_chunks().0.iter().map(|[address, length]| checked_range(*address, *length));
                self.own_memory = ranges.collect::<Result<_, _>>()?;
                self.channel_address = checked_range(channel, 0)?.start;
                self.stacks.frames.own_module = Some(own_module).filter(|module| *module != 0);
            }
            Event::Module { index, bias, build_id, name } => {
                self.stacks.frames.define_module(index, bias, build_id, name, context.interner);
            }
            Event::PythonCode { id, minor, first_line, name, file, lines } => {
                self.stacks.frames.define_code(
                    id,
                    PythonCode {
                        minor,
                        first_line,
                        name: decode_text(name),
                        file: decode_text(file),
                        lines: lines.into(),
                    },
                );
            }
            Event::Segment { id, outer, words } => {
                self.stacks.frames.define_segment(id, outer, words).ok_or(EventParseError)?
            }
            Event::Stack { id, memory, native, python, creator, thread } => {
                let origin = self.stacks.waiters.origin(creator);
                self.stacks.define_stack(
                    id,
                    StackDefinition { memory, native, python, origin, thread: decode_text(thread).into() },
                    tallies,
                );
            }
            Event::Waiter { id, creator, native, python } => {
                let Stacks { waiters, frames, .. } = &mut self.stacks;
                waiters.define(id, creator, [native, python], frames, context.interner);
            }
            Event::ThreadEnded { thread, address, length, kept } => {
                checked_range(address, length)?;
                self.unjoined.end(thread, (address, length), kept, &mut self.mappings, tallies);
            }
            Event::ThreadReleased { thread } => self.unjoined.release(thread, &mut self.mappings, tallies),
            Event::Cuda { serial, change } => {
                let tally_of = |stack| Some(self.stacks.tally_of(stack)?.0);
                let pinned = self.pinned.apply(serial, change, tally_of, tallies).ok_or(EventParseError)?;
                self.pinned_files.extend(self.mappings.stop_counting(pinned, tallies));
                self.has_used_cuda = true;
            }
            Event::Resize { address } => self.blocks.resize(address, tallies),
            Event::ResizeFailed { address } => self.blocks.resize_failed(address, tallies),
            Event::Map { address, length, backing, stack, object, offset, object_resident } => {
                let (tally, _) = self.stacks.tally_of(stack).ok_or(EventParseError)?;
                // Which part of a file is in memory is unknown, so only a mapping of all of it gains by that.
                // A file may be rounded up to a huge page, but the largest of those would excuse any mapping.
                let slack = huge_page_size().min(2 << 20);
                let is_whole = offset == 0
                    && object_resident
                        <= checked_range(address, length)?.end.next_multiple_of(slack) - address;
                let (object, object_resident) =
                    ((object != 0).then_some((object, offset)), if is_whole { object_resident } else { 0 });
                self.add_mapping(
                    address,
                    Mapping { length, backing, tally, object, object_resident, born: context.now },
                )?;
            }
            // The kernel will refuse a range that makes no sense.
            Event::Unmap { address, length } => {
                let length = checked_range(address, length).map_or(0, |_| length);
                self.mappings.unmap(address.min(ADDRESS_SPACE), length, tallies);
            }
            Event::UnmapFailed { address } => self.mappings.unmap_failed(address, tallies),
            Event::Remapped { from, address, length, stack } => {
                let (tally, _) = self.stacks.tally_of(stack).ok_or(EventParseError)?;
                let unknown = if stack == StackId::NONE { Backing::File } else { Backing::Private };
                let (backing, object) = self
                    .mappings
                    .note_moved(from, tallies)
                    .map_or((unknown, None), |old| (old.backing, old.object));
                self.add_mapping(
                    address,
                    Mapping { length, backing, tally, object, object_resident: 0, born: context.now },
                )?;
            }
            Event::SharedFile { device, inode, descriptor, length, changed_ns, stack, name } => {
                let (tally, _) = self.stacks.tally_of(stack).ok_or(EventParseError)?;
                self.sightings.push(Sighting {
                    object: SharedObject::File(FileId { device, inode }),
                    site: self.stacks.site_of(tally, false, context.interner),
                    descriptor: Some(descriptor),
                    name: (!name.is_empty()).then(|| OsStr::from_bytes(name).into()),
                    length,
                    changed_ns: Some(changed_ns),
                });
            }
            Event::SharedSegment { id, stack } => {
                let (tally, _) = self.stacks.tally_of(stack).ok_or(EventParseError)?;
                let (object, site) =
                    (SharedObject::Segment(id), self.stacks.site_of(tally, false, context.interner));
                self.sightings.push(Sighting {
                    object,
                    site,
                    descriptor: None,
                    name: None,
                    length: 0,
                    changed_ns: None,
                });
            }
            Event::Marker { source, ticket, label } => {
                return match self.markers.count_marker(source, context.now.time_ns, context.period) {
                    Some(number) => request(
                        RequestKind::Marker(Marker {
                            process: self.id,
                            source,
                            number,
                            label: decode_text(label),
                        }),
                        ticket,
                    ),
                    None if ticket == 0 => Ok(None),
                    None => request(RequestKind::Thinned, ticket),
                };
            }
            Event::Work { unit, count, ticket } => {
                let rise = self.work.apply_event(unit, count).ok_or(EventParseError)?;
                if context.work_thinning.ends_slice(unit, rise, context.now.time_ns, context.period)
                    || ticket != 0
                {
                    return request(RequestKind::Work, ticket);
                }
            }
            Event::CellSource { text } => {
                self.cell_source.extend(text);
                self.cell_source.truncate(CELL_SOURCE_BYTES);
            }
            Event::Cell { number, file, id } => {
                // The shim sends UTF-8. Replacing the bytes of anything else could pass the trace's limit.
                let source = String::from_utf8(std::mem::take(&mut self.cell_source)).unwrap_or_default();
                let (file, id) = (decode_text(file), decode_text(id));
                context.interner.writer.push(Record::Cell(Cell {
                    process: self.id,
                    file,
                    number,
                    id,
                    source,
                }));
            }
            Event::Flush { ticket } => {
                self.markers.renew_allowance();
                return request(RequestKind::Flush, ticket);
            }
            Event::Snapshot { number, pid, error, pause_ns, has_python, registers } => {
                let snapshot =
                    Snapshot { number, pid, error, pause_ns, has_python, registers: registers.into() };
                return request(RequestKind::Snapshot(snapshot), 0);
            }
            Event::Teardown { ticket } => return request(RequestKind::Teardown, ticket),
            Event::Exiting { code, ticket } => {
                self.exit_code = Some(code);
                return request(RequestKind::Exiting, ticket);
            }
            Event::Executing { pid, environment_kept, path } => {
                let program = PathBuf::from(OsStr::from_bytes(path));
                let reason =
                    untraced_reason(&program).or((!environment_kept).then_some(Untraced::EnvironmentCleared));
                self.untraced_execs.extend(reason.map(|reason| UntracedExec { pid, program, reason }));
            }
            Event::Notice { kind, text: sentence } => {
                context.interner.writer.write_notice(Some(self.id), kind, decode_text(sentence));
            }
        }
        Ok(None)
    }

    fn add_mapping(&mut self, address: u64, mapping: Mapping) -> Result<(), EventParseError> {
        self.blocks.forget_arenas(checked_range(address, mapping.length)?);
        if matches!(mapping.backing, Backing::Private | Backing::Shared) {
            self.tallies.allocated.add(mapping.tally, mapping.length);
        }
        self.mappings.map(address, mapping, &mut self.tallies);
        Ok(())
    }
}
