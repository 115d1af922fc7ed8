//! The list of processes.

use leakscan_trace::{ExitStatus, Origin, Trace};

use crate::{Process, ProcessEnd};

/// Appends the trace's processes, and returns the position of each of its images. The images that
/// `exec` joins are one process.
pub fn list(trace: &Trace, run: usize, processes: &mut Vec<Process>) -> Vec<usize> {
    let mut positions: Vec<usize> = Vec::with_capacity(trace.processes.len());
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
        let process = &mut processes[position];
        process.pid = image.pid;
        process.command.clone_from(&image.command);
        process.rank = image.rank;
        process.allocator.clone_from(&image.allocator);
        process.untraced = image.untraced;
        positions.push(position);
    }
    for (_, exit) in &trace.exits {
        let ended = &mut processes[positions[exit.process.index()]].exit;
        match exit.status {
            ExitStatus::Code(code) => *ended = Some(ProcessEnd::Code(code)),
            ExitStatus::Signal(signal) => *ended = Some(ProcessEnd::Signal(signal)),
            ExitStatus::Unknown | ExitStatus::Replaced => {}
        }
    }
    positions
}
