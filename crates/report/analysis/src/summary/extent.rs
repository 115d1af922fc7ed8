//! The slices in which the job did its work: not its teardown, nor the wait of a launcher that outlives it.

use leakscan_trace::{ExitStatus, Origin};

use super::overview::{Overview, ProcessHistory};

const SIGKILL: i32 = 9;
/// What a shell exits with when its command was killed.
const KILLED_CHILD: i32 = 128 + SIGKILL;
/// A process does a fair part of the work if it has this part of another's memory, time or turnover.
const FAIR_PART: f64 = 0.25;
/// Ranks that end within this last part of the run end together.
const LAST_PART: f64 = 0.1;

/// Slices by their index. The trace has at least one.
#[derive(Clone, Copy)]
pub struct Extent {
    pub first: usize,
    /// The last moment at which the whole job was there.
    pub whole_until: usize,
    /// The last moment at which any of it worked.
    pub last: usize,
    /// The process image whose death ended the job, and the signal.
    pub killed: Option<(usize, i32)>,
    /// The job did not come to a good end there: it was killed, failed, or was still running.
    pub is_interrupted: bool,
}

impl Extent {
    pub fn of_job(overview: &Overview) -> Self {
        let (histories, final_slice) = (&overview.histories, overview.totals.len() - 1);
        let end = |image: usize| last_slice(&histories[image], final_slice);
        let workers = find_workers(overview);
        let latest = workers.iter().copied().max_by_key(|&image| end(image));
        let last = latest.map_or(final_slice, end);
        let late = overview.time_ns(last) as f64 * (1.0 - LAST_PART);
        let peers = workers.iter().filter(|&&image| !ancestors(overview, image).any(|up| Some(up) == latest));
        let ends = peers.map(|&image| end(image)).filter(|&slice| overview.time_ns(slice) as f64 >= late);
        let memory = |slice: &usize| overview.totals[*slice].level.memory;
        let whole_until = ends.max_by(|a, b| memory(a).total_cmp(&memory(b))).unwrap_or(last);

        let mut statuses = vec![None; histories.len()];
        overview.trace.exits.iter().for_each(|(_, exit)| statuses[exit.process.index()] = Some(exit.status));
        let root = root_image(overview);
        let root_status = statuses.get(root).copied().flatten();
        let has_succeeded = root_status == Some(ExitStatus::Code(0));
        let signalled = (0..statuses.len()).filter_map(|image| match statuses[image] {
            Some(ExitStatus::Signal(signal)) => Some((image, signal)),
            Some(ExitStatus::Code(KILLED_CHILD)) if histories.len() > 1 && image == root => {
                Some((image, SIGKILL))
            }
            _ => None,
        });
        // Pools end their idle workers with a signal as a matter of course.
        let ended_the_job = |&(image, signal): &(usize, i32)| match has_succeeded {
            true => signal == SIGKILL && Some(image) == latest,
            false => image == root || Some(image) == latest || signal == SIGKILL && workers.contains(&image),
        };
        let killed =
            signalled.filter(ended_the_job).min_by_key(|&(image, signal)| (signal != SIGKILL, end(image)));
        let has_torn_down = latest.is_some_and(|image| histories[image].teardown.is_some());
        let has_failed = matches!(root_status, Some(ExitStatus::Code(1..)));
        let is_interrupted = killed.is_some() || has_failed || !(has_succeeded || has_torn_down);
        Self { first: 0, whole_until, last, killed, is_interrupted }
    }

    /// The part from one slice to another. What ended the job is no part of it if it stops earlier.
    pub fn narrowed(self, first: usize, last: usize) -> Self {
        match last < self.last {
            true => Self { first, whole_until: last, last, killed: None, is_interrupted: false },
            false => Self { first, whole_until: self.whole_until.max(first), ..self },
        }
    }
}

fn last_slice(history: &ProcessHistory, final_slice: usize) -> usize {
    history.teardown.or(history.gone.map(|gone| gone.saturating_sub(1))).unwrap_or(final_slice)
}

/// The last program that the first process ran.
fn root_image(overview: &Overview) -> usize {
    let images = overview.trace.processes.iter().enumerate();
    images.fold(0, |root, (image, process)| match process.origin {
        Origin::Exec(replaced) if replaced.index() == root => image,
        _ => root,
    })
}

fn ancestors(overview: &Overview, image: usize) -> impl Iterator<Item = usize> {
    let parent =
        |image: &usize| Some(overview.trace.processes[*image].parent?.index()).filter(|up| up < image);
    std::iter::successors(parent(&image), parent)
}

/// The process images that did the job's work.
fn find_workers(overview: &Overview) -> Vec<usize> {
    let (histories, processes) = (&overview.histories, &overview.trace.processes);
    let lifetime = |image: usize| {
        let end = overview.time_ns(last_slice(&histories[image], overview.totals.len() - 1));
        end.saturating_sub(processes[image].time_ns) as f64
    };
    let turnover_from = |image: usize, slice: usize| -> f64 {
        histories[image].parts.iter().filter(|part| part.slice >= slice).map(|part| part.turnover).sum()
    };
    // A launcher starts a process like itself or larger, and then only waits.
    let mut is_launcher: Vec<bool> = histories.iter().map(|history| history.replaced).collect();
    for (child, history) in histories.iter().enumerate() {
        let Some(start) = history.parts.first().map(|part| part.slice) else { continue };
        for up in ancestors(overview, child).take(8) {
            is_launcher[up] = is_launcher[up]
                || history.most_memory >= FAIR_PART * histories[up].most_memory
                    && lifetime(child) >= FAIR_PART * lifetime(up)
                    && turnover_from(up, start) < FAIR_PART * turnover_from(child, start);
        }
    }
    let candidates = || (0..histories.len()).filter(|&image| !is_launcher[image]);
    let largest = candidates().map(|image| histories[image].most_memory).fold(0.0, f64::max);
    let mut is_worker: Vec<bool> =
        histories.iter().map(|own| own.most_memory >= FAIR_PART * largest).collect();
    let markers = overview.trace.slices.iter().filter_map(|slice| slice.marker.as_ref());
    markers.map(|marker| marker.process.index()).for_each(|image| is_worker[image] = true);
    if let Some(root) = is_worker.get_mut(root_image(overview)) {
        *root = true;
    }
    candidates().filter(|&image| is_worker[image]).collect()
}
