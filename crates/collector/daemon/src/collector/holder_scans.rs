//! The main loop's part in the looks for holders.

use super::{Collector, Measure};

/// A host that flushes is about to read the trace, so it gets the looks that are under way. This is less than
/// it will wait.
const FLUSH_WAIT_NS: u64 = 4_000_000_000;

impl Collector {
    /// Called when the rings have been drained.
    pub(super) fn advance_looks(&mut self) {
        if self.looks.has_new_clients() {
            self.cut_slices(Vec::new(), Measure::All { is_awaited: false });
            self.looks.serve_clients(&mut self.hosts);
        }
        let now = self.now();
        if self.looks.advance(&mut self.hosts, now, &mut self.interner.writer) {
            self.interner.flush();
            self.looks.answer_clients(&self.hosts);
        }
        let is_over = |(.., began_ns): &mut (_, _, u64)| {
            !self.looks.has_flagged_looks() || now.time_ns >= *began_ns + FLUSH_WAIT_NS
        };
        for (process, ticket, _) in self.waiting_flushes.extract_if(.., is_over) {
            let host = self.hosts.iter().find(|host| host.id == process);
            host.and_then(|host| host.traced.as_ref())
                .inspect(|traced| traced.ring.acknowledge_ticket(ticket));
        }
    }
}
