//! What no single process can know about printed epochs: that it only relays them, or that nobody had any.

use std::fs;
use std::iter::successors;

use foldhash::{HashMap, HashSet};
use leakscan_trace::{EpochSource, Marker, NoticeKind, ProcessId};

use super::Collector;
use crate::host::HostProcess;

/// A process that has printed an epoch.
#[derive(Default)]
struct Printer {
    count: u64,
    labels: HashSet<String>,
    /// The ancestors that may be reading its output, because they print elsewhere.
    readers: Vec<ProcessId>,
}

#[derive(Default)]
pub struct PrintedEpochs(HashMap<ProcessId, Printer>);

impl PrintedEpochs {
    /// False for a launcher's copy of a line that a descendant has printed. It may come much later.
    pub fn is_original(&mut self, marker: &Marker, hosts: &[HostProcess]) -> bool {
        if marker.source != EpochSource::Output {
            return true;
        }
        if !self.0.contains_key(&marker.process) && self.was_read(marker) {
            return false;
        }
        let new = || Printer { readers: readers_of(marker.process, hosts), ..Printer::default() };
        let printer = self.0.entry(marker.process).or_insert_with(new);
        printer.count = marker.number;
        printer.labels.insert(marker.label.clone());
        true
    }

    /// The count is asked as well, because a flood of markers is thinned and its labels are lost.
    fn was_read(&self, marker: &Marker) -> bool {
        let read = || self.0.values().filter(|printer| printer.readers.contains(&marker.process));
        read().any(|printer| printer.labels.contains(&marker.label))
            || marker.number <= read().map(|printer| printer.count).sum()
    }
}

fn readers_of(process: ProcessId, hosts: &[HostProcess]) -> Vec<ProcessId> {
    let find = |id| hosts.iter().find(|host| host.id == id);
    let streams = |host: &HostProcess| {
        [1, 2].map(|descriptor| fs::read_link(format!("/proc/{}/fd/{descriptor}", host.handle.key.pid)).ok())
    };
    let mut family = successors(find(process), |host| find(host.parent?));
    let own = family.next().map(streams);
    family.filter(|ancestor| Some(streams(ancestor)) != own).map(|ancestor| ancestor.id).collect()
}

impl Collector {
    pub(super) fn notice_unmatched_pattern(&mut self) {
        let pattern = String::from_utf8_lossy(self.page.settings.epoch_pattern.as_bytes());
        if !pattern.is_empty() && self.printed_epochs.0.is_empty() {
            let text = format!(
                "No line of standard output or error began an epoch by the pattern \"{pattern}\". It is plain \
                 text, not a regular expression: only {{n}}, for the number, and *, for any text, are special."
            );
            self.interner.writer.write_notice(None, NoticeKind::Information, text);
        }
    }
}
