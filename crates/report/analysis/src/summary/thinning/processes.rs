//! Forgets the processes that came and went between two kept slices, as a loader's workers do in every epoch.

use foldhash::HashMap;
use leakscan_trace::{Origin, ProcessId, ProcessImage, Record, Trace};

use super::merge::keep_last_of_each;

/// What is said about a process that was forgotten is said about this one.
const ROOT: ProcessId = ProcessId(0);

/// From the ids in the file to those in the trace.
#[derive(Debug, Default)]
pub struct ProcessIds {
    known: HashMap<ProcessId, ProcessId>,
    defined: u32,
}

impl ProcessIds {
    /// The record with the trace's ids, or none if it is of no use without its process. The trace has
    /// `processes` so far.
    pub fn translate(&mut self, mut record: Record, processes: usize) -> Option<Record> {
        let known = |id: ProcessId| self.known.get(&id).copied();
        let renumber = |id: &mut ProcessId| known(*id).map(|new| *id = new);
        match &mut record {
            Record::Process(image) => {
                renumber_image(image, known);
                self.known.insert(ProcessId(self.defined), ProcessId(processes as u32));
                self.defined += 1;
            }
            Record::Slice(slice) => {
                slice.marker.take_if(|marker| renumber(&mut marker.process).is_none());
                slice.processes.retain_mut(|part| renumber(&mut part.process).is_some());
            }
            Record::Exit(exit) => renumber(&mut exit.process)?,
            Record::Peak(peak) => renumber(&mut peak.process)?,
            Record::WorkCount(done) => renumber(&mut done.process)?,
            Record::EpochCount(counted) => renumber(&mut counted.process)?,
            Record::Cell(cell) => cell.process = known(cell.process).unwrap_or(ROOT),
            Record::Holder(holder) => holder.process = known(holder.process).unwrap_or(ROOT),
            Record::Notice(notice) => notice.process = notice.process.map(|id| known(id).unwrap_or(ROOT)),
            Record::Run(_)
            | Record::Attach(_)
            | Record::Module(_)
            | Record::Location(_)
            | Record::Symbols(..)
            | Record::Node(_)
            | Record::Site(_)
            | Record::Waiter(..)
            | Record::Activity(_)
            | Record::NativeHolder(_)
            | Record::LateCount(_)
            | Record::End => {}
        }
        Some(record)
    }

    /// `killed` is a process image that has to stay.
    pub fn forget_unseen(&mut self, trace: &mut Trace, killed: Option<usize>) {
        let mut is_kept = find_needed(trace, killed);
        if let Some(heir) = pool_work(trace, &is_kept) {
            is_kept[heir.index()] = true;
        }
        let mut numbers = (0..).map(ProcessId);
        let new_ids: Vec<_> = is_kept.iter().map(|&kept| kept.then(|| numbers.next()).flatten()).collect();
        let known = |id: ProcessId| new_ids[id.index()];
        let renumber = |id: &mut ProcessId| known(*id).map(|new| *id = new).is_some();

        let mut fates = is_kept.iter();
        trace.processes.retain(|_| fates.next() == Some(&true));
        trace.processes.iter_mut().for_each(|image| renumber_image(image, known));
        for slice in &mut trace.slices {
            slice.marker.take_if(|marker| !renumber(&mut marker.process));
            slice.processes.retain_mut(|part| renumber(&mut part.process));
        }
        trace.exits.retain_mut(|(_, exit)| renumber(&mut exit.process));
        trace.peaks.retain_mut(|(_, peak)| renumber(&mut peak.process));
        trace.work.retain_mut(|(_, done)| renumber(&mut done.process));
        trace.epoch_counts.retain_mut(|counted| renumber(&mut counted.process));
        let cells = trace.cells.iter_mut().map(|(_, cell)| &mut cell.process);
        let holders = trace.holders.iter_mut().map(|holder| &mut holder.process);
        let notices = trace.notices.iter_mut().flat_map(|notice| &mut notice.process);
        cells.chain(holders).chain(notices).for_each(|id| *id = known(*id).unwrap_or(ROOT));
        keep_last_of_each(&mut trace.notices, |notice| (notice.kind, notice.process, notice.text.clone()));
        self.known.retain(|_, id| renumber(id));
    }
}

fn renumber_image(image: &mut ProcessImage, known: impl Fn(ProcessId) -> Option<ProcessId>) {
    image.parent = image.parent.and_then(&known);
    if let Origin::Exec(replaced) = image.origin {
        image.origin = known(replaced).map_or(Origin::Spawn, Origin::Exec);
    }
}

/// By process image, whether anything that is left depends on it.
fn find_needed(trace: &Trace, killed: Option<usize>) -> Vec<bool> {
    let mut is_needed = vec![true; trace.processes.len()];
    for (_, exit) in trace.exits.iter().filter(|(slice, _)| *slice < trace.thinned.len()) {
        is_needed[exit.process.index()] = trace.processes[exit.process.index()].pid == trace.processes[0].pid;
    }
    let parts = trace.slices.iter().flat_map(|slice| &slice.processes).map(|part| part.process);
    let markers = trace.slices.iter().flat_map(|slice| &slice.marker).map(|marker| marker.process);
    let ranks = trace.work.iter().filter(|(_, done)| done.is_collective).map(|(_, done)| done.process);
    let seen = parts.chain(markers).chain(ranks).map(ProcessId::index);
    seen.chain(killed).for_each(|image| is_needed[image] = true);
    for (index, image) in trace.processes.iter().enumerate().rev() {
        let replaced = if let Origin::Exec(replaced) = image.origin { Some(replaced) } else { None };
        for earlier in image.parent.into_iter().chain(replaced) {
            is_needed[earlier.index()] |= is_needed[index];
        }
    }
    is_needed
}

/// Credits the work of all forgotten processes to the first of them, and returns that one.
fn pool_work(trace: &mut Trace, is_kept: &[bool]) -> Option<ProcessId> {
    let mut forgotten = trace.work.iter_mut().filter(|(_, done)| !is_kept[done.process.index()]).peekable();
    let heir = forgotten.peek()?.1.process;
    let (mut counts, mut totals) = (HashMap::<_, u64>::default(), HashMap::<_, u64>::default());
    for (_, done) in forgotten {
        let before = counts.insert((done.process, done.unit.clone()), done.count).unwrap_or(0);
        let total = totals.entry(done.unit.clone()).or_default();
        *total = total.saturating_add(done.count.saturating_sub(before));
        (done.process, done.count) = (heir, *total);
    }
    keep_last_of_each(&mut trace.work, |(slice, done)| (*slice, done.process, done.unit.clone()));
    Some(heir)
}
