//! The main loop's part in `--holders`.

use std::sync::atomic::Ordering::Relaxed;

use super::Collector;
use crate::host::{Teardown, Traced};

impl Collector {
    /// Called after slices are cut, and before a marker's host goes on.
    pub(super) fn plan_holder_scans(&mut self) {
        let now = self.now();
        for (process, traced) in
            self.hosts.iter_mut().filter_map(|host| Some((host.id, host.traced.as_deref_mut()?)))
        {
            let Traced { holders: Some(holders), image, ring, teardown, .. } = traced else { continue };
            let is_running = *teardown == Teardown::NotYet;
            if is_running {
                holders.write_rechecked(image, now, &mut self.interner.writer);
                holders.explain_missing_scan(process, now, &mut self.interner.writer);
            }
            if !is_running || holders.wants_scan(now) {
                ring.holder_request().wanted.store(is_running.into(), Relaxed);
            }
        }
    }

    /// The host waits, and a slice has just been cut.
    pub(super) fn begin_holder_scan(&mut self, index: usize) {
        let now = self.now();
        if let Some(Traced { holders: Some(holders), image, ring, .. }) =
            self.hosts[index].traced.as_deref_mut()
        {
            ring.holder_request().wanted.store(0, Relaxed);
            holders.post_request(image, ring.holder_request(), now);
        }
    }

    pub(super) fn finish_holder_scan(&mut self, index: usize) {
        let (now, host) = (self.now(), &mut self.hosts[index]);
        if let Some(Traced { holders: Some(holders), image, .. }) = host.traced.as_deref_mut() {
            holders.write_answers(host.id, image, now, &mut self.interner.writer);
            self.interner.flush();
        }
    }
}
