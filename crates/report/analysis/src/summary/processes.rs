//! The list of processes.

use leakscan_trace::{ExitStatus, Origin, Trace};

use crate::{Process, ProcessEnd};

/// Appends the trace's processes, and returns the position of each of its images. The images that
/// `exec` joins are one process.
pub fn list(trace: &Trace, run: usize, processes: &mut Vec<Process>) -> Vec<usize> {
    let mut positions: Vec<usize> = Vec::with_capacity(trace.processes.len());
    let mut began_ns = foldhash::HashMap::default();
    for image in &trace.processes {
        let replaced = match image.origin {
            Origin::Exec(previous) => positions.get(previous.index()).copied(),
            Origin::Spawn | Origin::Fork => None,
        };
        let position = replaced.unwrap_or_else(|| {
            let parent = image.parent.and_then(|parent| positions.get(parent.index()).copied());
            processes.push(Process { run, parent, ..Process::default() });
            processes.len() - 1
        });
        began_ns.entry(position).or_insert(image.time_ns);
        let process = &mut processes[position];
        process.pid = image.pid;
        process.command.clone_from(&image.command);
        process.rank = image.rank;
        process.allocator.clone_from(&image.allocator);
        process.untraced = image.untraced;
        positions.push(position);
    }
    for part in trace.slices.iter().flat_map(|slice| &slice.processes) {
        let peak = &mut processes[positions[part.process.index()]].peak_bytes;
        *peak = part.kernel.map(|kernel| kernel.charged as i64).max(*peak);
    }
    for (_, exit) in &trace.exits {
        let position = positions[exit.process.index()];
        let Process { exit: ended, seconds, .. } = &mut processes[position];
        if exit.status != ExitStatus::Replaced {
            *seconds = Some(super::seconds(exit.time_ns.saturating_sub(began_ns[&position])));
        }
        match exit.status {
            ExitStatus::Code(code) => *ended = Some(ProcessEnd::Code(code)),
            ExitStatus::Signal(signal) => *ended = Some(ProcessEnd::Signal(signal)),
            ExitStatus::Unknown | ExitStatus::Replaced => {}
        }
    }
    positions
}
