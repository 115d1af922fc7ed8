//! A server that replaces its workers stays level as a whole, however much each of them leaks.

use leakscan_trend::constants::{LONG_RUN_STEPS, MINOR_BYTES, SMALL_BYTES};

use super::overview::Overview;
use crate::code::{CodeIndex, SourceId};
use crate::findings::place;
use crate::{Notice, NoticeKind};

/// Names the line that kept the most in workers that were replaced, if that is more than minor.
pub fn notice(overview: &Overview, unit: &str, sources: &[SourceId], code: &CodeIndex) -> Option<Notice> {
    let mut counts = vec![Vec::new(); overview.histories.len()];
    for (slice, done) in overview.trace.work.iter().filter(|(_, done)| done.unit == unit) {
        counts[done.process.index()].push((*slice, done.count));
    }
    let latest_start = counts.iter().filter_map(|own| own.first()).map(|count| count.0).max()?;

    let (mut kept, mut units, mut workers) = (foldhash::HashMap::<_, f64>::default(), 0.0, 0);
    for (history, counts) in overview.histories.iter().zip(&counts) {
        let was_replaced = history.gone.is_some_and(|gone| gone <= latest_start);
        let Some(&(to, total)) = counts.last().filter(|_| was_replaced) else { continue };
        // The first half of a worker's life holds its warm-up.
        let &(from, half) = counts.iter().find(|count| count.1 >= total / 2)?;
        let parts = history.parts.iter().filter(|part| part.slice > from && part.slice <= to);
        for change in parts.flat_map(|part| &part.data.changes) {
            let line = code.source_facts(sources[change.site.index()]).blame().map(|frame| code.line(frame));
            *kept.entry(line).or_default() += change.bytes as f64;
        }
        (units, workers) = (units + total.saturating_sub(half) as f64, workers + 1);
    }
    let (line, bytes) = kept.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)))?;
    let text = format!(
        "Workers were replaced {workers} times, which frees whatever they keep. In each of them, {} kept about \
         {:.1} KiB per {unit}. To gate on that, record without replacing workers.",
        place(code.frame(line?)),
        bytes / units / 1024.0,
    );
    (units > 0.0 && bytes >= SMALL_BYTES && bytes / units >= MINOR_BYTES / LONG_RUN_STEPS)
        .then_some(Notice { kind: NoticeKind::Information, text })
}
