//! When each of the user's lines was seen at work. Where nothing marks the work, that tells a cache
//! which is full from a leak whose loop has ended.

use leakscan_trace::{Change, SiteId, Trace};

use super::overview::Overview;
use crate::code::{CallId, CodeIndex, SourceId};

/// Each row on the way to which a line allocated, with that line and its callers. Each pair comes once.
pub fn active_lines(
    overview: &Overview,
    boundaries: &[usize],
    sources: &[SourceId],
    code: &CodeIndex,
) -> Vec<(CallId, usize)> {
    let lines = active_sites(overview.trace, sources, code).filter_map(|(slice, _, line)| {
        let row = boundaries.partition_point(|&boundary| boundary < slice);
        (row > 0 && row < boundaries.len()).then_some((line, row))
    });
    lines.collect::<foldhash::HashSet<_>>().into_iter().collect()
}

/// Each slice in which a site is known to have allocated, with that site and its line.
pub fn active_sites(
    trace: &Trace,
    sources: &[SourceId],
    code: &CodeIndex,
) -> impl Iterator<Item = (usize, SiteId, CallId)> {
    let gains = |change: &&Change| change.bytes > 0 || change.variance_added > 0;
    let in_slices = trace
        .slices
        .iter()
        .enumerate()
        .flat_map(|(index, slice)| slice.processes.iter().map(move |part| (index, &part.changes)));
    let in_peaks = trace.peaks.iter().map(|(index, peak)| (*index, &peak.changes));
    let changed = in_slices.chain(in_peaks).flat_map(move |(index, changes)| {
        changes.iter().filter(gains).map(move |change| (index, change.site))
    });
    let sampled = trace.activity.iter().filter_map(|(index, done)| Some((*index, done.site?)));

    changed.chain(sampled).filter_map(|(slice, site)| {
        let (source, facts) = (code.source(sources[site.index()]), code.source_facts(sources[site.index()]));
        // A library's own threads go on whatever the job does.
        Some((slice, site, facts.own_call.or(source.call.filter(|_| source.thread.is_none()))?))
    })
}
