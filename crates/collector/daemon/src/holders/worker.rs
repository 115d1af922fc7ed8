//! The thread that sees looks through, one at a time, so that they take at most one core.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use leakscan_trace::HolderState;

use super::copies::{self, CopyProcess, Subject};
use super::look::{Answer, Look, Outcome, Source};
use super::python::{self, PythonAnswer};
use super::{native, replica};
use crate::system::cpu_clock::cpu_time;

/// A process that has run for less than this during a look has only woken to poll.
const IDLE_CPU_TIME: Duration = Duration::from_millis(5);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Worker {
    pub looks: Sender<Arc<Look>>,
    /// In the order of the looks.
    pub outcomes: Receiver<Outcome>,
}

impl Worker {
    pub fn start() -> io::Result<Self> {
        let ((looks, queue), (results, outcomes)) =
            (crossbeam_channel::unbounded::<Arc<Look>>(), crossbeam_channel::unbounded());
        let work = move || {
            queue.iter().try_for_each(|look| {
                results.send(match &look.source {
                    Source::Copy(copy) => search_copy(&look, copy),
                    Source::Live(subject) => search_live(&look, subject),
                })
            })
        };
        std::thread::Builder::new().name("holders".into()).spawn(work)?;
        Ok(Self { looks, outcomes })
    }
}

fn search_copy(look: &Look, copy: &CopyProcess) -> Outcome {
    let found = python::scan(copy, &look.groups);
    let outcome = found.map(|found| add_native(look, copy.handle.key.pid, found, &copy.is_stopped));
    copy.stop();
    let began = Instant::now();
    while !copy.handle.has_ended() && began.elapsed() < EXIT_TIMEOUT {
        std::thread::sleep(copies::POLL / 4);
    }
    outcome
}

fn search_live(look: &Look, subject: &Subject) -> Outcome {
    let pid = subject.handle.key.pid;
    let before = cpu_time(pid);
    let found = match python::runtime_address(subject) {
        0 => look
            .groups
            .iter()
            .map(|_| PythonAnswer { answer: Answer::cannot_tell(""), may_be_native: true })
            .collect(),
        runtime => replica::scan(pid, runtime, look)?,
    };
    let mut answers = add_native(look, pid, found, &AtomicBool::new(false));
    if before.zip(cpu_time(pid)).is_none_or(|(before, after)| after.saturating_sub(before) > IDLE_CPU_TIME) {
        for answer in answers.iter_mut().filter(|answer| answer.is_negative()) {
            *answer = Answer::cannot_tell("the scan found no holder, but the process ran while it was read");
        }
    }
    Ok(answers)
}

/// Gives the native scan the groups that Python's objects do not explain.
fn add_native(look: &Look, pid: u32, found: Vec<PythonAnswer>, is_stopped: &AtomicBool) -> Vec<Answer> {
    let open: Vec<_> = (0..found.len()).filter(|index| found[*index].may_be_native).collect();
    let mut answers: Vec<_> = found.into_iter().map(|found| found.answer).collect();
    let natives = if open.is_empty() { Vec::new() } else { native::scan(look, pid, &open, is_stopped) };
    for (index, native) in open.into_iter().zip(natives) {
        let python = &mut answers[index];
        let has_answered =
            python.holder.state.is_some() || python.holder.note.as_ref().is_some_and(|it| !it.is_empty());
        match native {
            Some(native) if !look.has_python || overrules(&native, python) => *python = native,
            Some(native) if native.holder.state == Some(HolderState::Reachable) && python.is_negative() => {
                *python =
                    Answer::cannot_tell("something points at it, but the scan cannot tell what keeps it")
            }
            _ if has_answered => {}
            _ if look.has_python => {
                *python = Answer::cannot_tell("Python was not running, or injection was off")
            }
            _ => *python = Answer::cannot_tell("the scan could not read the process's memory"),
        }
    }
    answers
}

/// In a Python process, pointers from the interpreter's own memory show the native scan nothing.
fn overrules(native: &Answer, python: &Answer) -> bool {
    match native.holder.state {
        Some(HolderState::Reachable) => native.holder.path.is_some(),
        Some(HolderState::Garbage) => true,
        Some(HolderState::Unowned) => python.holder.state.is_none(),
        None => false,
    }
}
