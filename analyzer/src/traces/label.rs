//! Narrows a trace to one labelled stretch of it, so that the tests of one run are judged apart.

use leakscan_trace::{EpochSource, Marker, Trace};

/// Makes the markers with this label the only epochs, ends the trace at the last of them, and leaves
/// out processes that do not descend from one that gave them. False if there is no such marker.
pub fn keep_labelled(trace: &mut Trace, label: &str) -> bool {
    let is_labelled = |marker: &Marker| marker.source == EpochSource::Api && marker.label == label;
    let Some(last) = trace.slices.iter().rposition(|slice| slice.marker.as_ref().is_some_and(is_labelled))
    else {
        return false;
    };
    trace.slices.truncate(last + 1);
    trace.exits.retain(|&(slices_before, _)| slices_before <= last);
    trace.peaks.retain(|&(slices_before, _)| slices_before <= last);
    trace.work.retain(|&(slices_before, _)| slices_before <= last);
    trace.activity.retain(|&(slices_before, _)| slices_before <= last);
    trace.epoch_counts.clear();

    // A process's markers are numbered from 1 again. Gaps stay, since they stand for thinned markers.
    let mut first_numbers = vec![None; trace.processes.len()];
    for slice in &mut trace.slices {
        slice.marker.take_if(|marker| !is_labelled(marker));
        if let Some(marker) = &mut slice.marker {
            let first = *first_numbers[marker.process.index()].get_or_insert(marker.number);
            marker.number = marker.number.saturating_sub(first).saturating_add(1);
        }
    }

    let mut is_kept = Vec::with_capacity(trace.processes.len());
    for (process, first_number) in trace.processes.iter().zip(first_numbers) {
        is_kept.push(first_number.is_some() || process.parent.is_some_and(|parent| is_kept[parent.index()]));
    }
    for slice in &mut trace.slices {
        slice.processes.retain(|part| is_kept[part.process.index()]);
    }
    trace.peaks.retain(|(_, peak)| is_kept[peak.process.index()]);
    trace.work.retain(|(_, count)| is_kept[count.process.index()]);
    true
}
