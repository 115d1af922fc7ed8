//! The part of the run that the rate of growth is true of, and how the job's memory changed in it.

use leakscan_trend::constants::{MIN_STEPS, PAGE_NOISE_BYTES};

use crate::span::Span;
use crate::summary::{Basis, Usage};
use crate::{Cause, Difference, Finding, Measure, Measured, Report};

/// Less than this part of the growth moves neither the stretch nor the measure, and needs no explaining.
const NOTABLE_SHARE: f64 = 0.1;

/// The rows in which all the notable findings grow at their rates. None if there is no such finding. Each
/// of `phases` has a finding's share, largest first, and the rows between which its rate was measured.
pub fn common_phase(phases: impl Iterator<Item = (f64, (usize, usize))>) -> Option<(usize, usize)> {
    let notable = phases.enumerate().filter(|&(rank, (share, _))| rank == 0 || share >= NOTABLE_SHARE);
    notable.map(|(_, (_, rows))| rows).reduce(|common, own| {
        let (first, last) = (common.0.max(own.0), common.1.min(own.1));
        if first + MIN_STEPS <= last { (first, last) } else { common }
    })
}

/// Of that phase, or without one of the whole span. `report` must have its findings already.
pub fn measure(span: Span, phase: Option<(usize, usize)>, report: &Report) -> Measured {
    let (job, (first, last)) = (span.job, phase.unwrap_or((span.first, span.job.rows() - 1)));
    let (from, to) = (&job.grid.rows[first], &job.grid.rows[last]);
    let at_peak = report.findings.iter().filter(|found| phase.is_some() && found.measure == Measure::Peak);
    let is_of_peak = at_peak.map(|found| found.share).sum::<f64>() >= NOTABLE_SHARE;
    let level = |row: usize| {
        let peak = if is_of_peak { job.grid.rows[row].peak.memory } else { 0.0 };
        job.usage[row].memory().max(peak)
    };
    let work = to.work.saturating_sub(from.work);
    // Without markers, rates are shown per unit of work, and windows of time hold unequal amounts of it.
    let epochs = match (job.grid.basis, span.work_per_epoch()) {
        (Basis::Time, per_epoch) if per_epoch > 0.0 => work as f64 / per_epoch,
        _ => to.position - from.position,
    };
    let growth = report.growth.bytes_per_epoch as f64 * epochs;
    let beyond = level(last) - level(first) - growth;
    let is_notable =
        if phase.is_some() { beyond.abs() > NOTABLE_SHARE * growth } else { beyond >= PAGE_NOISE_BYTES };
    Measured {
        first_row: first,
        last_row: last,
        epochs,
        seconds: (to.position - from.position) * report.epochs.seconds,
        work: job.grid.unit.as_ref().map(|_| work),
        measure: if is_of_peak { Measure::Peak } else { Measure::Floor },
        start_bytes: level(first) as i64,
        end_bytes: level(last) as i64,
        growth_bytes: growth as i64,
        difference: is_notable.then(|| main_difference(span, (first, last), epochs, beyond, report)),
    }
}

/// Splits `beyond`, the change that the findings' rates do not give, and names its largest part.
fn main_difference(
    span: Span,
    (first, last): (usize, usize),
    epochs: f64,
    beyond: f64,
    report: &Report,
) -> Difference {
    let change = |figure: fn(&Usage) -> f64| figure(&span.job.usage[last]) - figure(&span.job.usage[first]);
    let of_cause = |cause: Cause| report.findings.iter().filter(move |found| found.cause == cause);
    let at_rate = |cause| of_cause(cause).map(|found| found.bytes_per_epoch as f64 * epochs).sum::<f64>();
    let at_floor = |found: &&Finding| found.measure == Measure::Floor;
    let growing_lines: f64 = (of_cause(Cause::Retained).filter(at_floor))
        .map(|found| found.curve[last] as f64 - found.curve[first] as f64)
        .sum();
    let suppressed = report.suppressed.as_ref().map_or(0.0, |rules| rules.bytes_per_epoch as f64 * epochs);
    // What too few samples leave unnamed is among the freed memory, as far as the trace can tell.
    let thin = report.findings.iter().filter(|found| found.thin_sample);
    let thin: f64 = thin.map(|found| found.bytes_per_epoch as f64 * epochs).sum();
    let named = [
        (Difference::OtherLines, change(|usage| usage.live) - growing_lines - suppressed),
        (Difference::Suppressed, suppressed),
        (Difference::Overhead, change(|usage| usage.overhead)),
        (
            Difference::Fragmentation,
            change(|usage| usage.fragmentation) - at_rate(Cause::Fragmentation) - thin,
        ),
        (Difference::CopyOnWrite, change(|usage| usage.copied) - at_rate(Cause::CopyOnWrite)),
        (Difference::Unattributed, change(|usage| usage.unattributed) - at_rate(Cause::Unattributed) + thin),
    ];
    let uneven = beyond - named.iter().map(|part| part.1).sum::<f64>();
    let parts = named.into_iter().chain([(Difference::Uneven, uneven)]);
    parts.max_by(|a, b| (a.1 * beyond).total_cmp(&(b.1 * beyond))).unwrap_or_default().0
}
