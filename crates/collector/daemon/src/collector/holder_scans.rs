//! The main loop's part in `--holders`.

use std::sync::atomic::Ordering::Relaxed;

use super::Collector;
use crate::host::{Teardown, Traced};

impl Collector {
    /// Called after slices are cut, and before a marker's host goes on.
    pub(super) fn plan_looks(&mut self) {
        let now = self.now();
        for (process, traced) in
            self.hosts.iter_mut().filter_map(|host| Some((host.id, host.traced.as_deref_mut()?)))
        {
            let Traced { holders: Some(holders), image, feed, teardown, .. } = traced else { continue };
            let is_running = *teardown == Teardown::NotYet;
            if is_running {
                holders.end_probation(image, now, &mut self.catalog.journal);
                holders.explain_silence(process, now, &mut self.catalog.journal);
            }
            if !is_running || holders.wants_look(now) {
                feed.question().wanted.store(is_running.into(), Relaxed);
            }
        }
    }

    /// The host waits, and a slice has just been cut.
    pub(super) fn begin_look(&mut self, index: usize) {
        let now = self.now();
        if let Some(Traced { holders: Some(holders), image, feed, .. }) =
            self.hosts[index].traced.as_deref_mut()
        {
            feed.question().wanted.store(0, Relaxed);
            holders.ask(image, feed.question(), now);
        }
    }

    pub(super) fn conclude_look(&mut self, index: usize) {
        let (now, host) = (self.now(), &mut self.hosts[index]);
        if let Some(Traced { holders: Some(holders), image, .. }) = host.traced.as_deref_mut() {
            holders.conclude(host.id, image, now, &mut self.catalog.journal);
            self.catalog.flush();
        }
    }
}
