//! Growth that the kernel charges and live blocks do not explain.

use leakscan_trend::Trend;
use leakscan_trend::constants::{COMPARABLE, MIN_STEPS, PAGE_NOISE_BYTES, SAME_RATE};

use super::groups::Group;
use super::retained::Retained;
use crate::job::{BYTES, Curve, Job};
use crate::span::Span;
use crate::summary::Usage;
use crate::{Cause, Finding, Memory, Reconciliation};

type Figure = fn(&Usage) -> f64;
const CHARGED: Figure = |usage| usage.charged - usage.overhead;
const CAUSES: [(Cause, Figure); 3] = [
    (Cause::Fragmentation, |usage| usage.fragmentation),
    (Cause::CopyOnWrite, |usage| usage.copied),
    (Cause::Unattributed, |usage| usage.unattributed),
];
const THIN_TITLE: &str = "too thinly sampled to name a line";
/// Blocks that should have given this many samples give none in one run of twenty.
const SAMPLES_MISSED: f64 = 3.0;

/// A cause that grows.
pub struct KernelCause {
    cause: Cause,
    figure: Figure,
    curve: Curve,
    pub trend: Trend,
    pub is_thin: bool,
}

impl KernelCause {
    pub fn finding(&self, span: Span) -> Finding {
        let floor = self.curve.bytes.iter().copied().fold(0.0, f64::min);
        Finding {
            cause: self.cause,
            bytes_per_epoch: self.trend.rate.round() as i64,
            error_bytes: self.trend.error.ceil() as i64,
            noise_bytes: self.trend.noise.ceil() as i64,
            title: if self.is_thin { THIN_TITLE } else { title_of(self.cause) }.to_owned(),
            thin_sample: self.is_thin,
            shape: self.trend.shape,
            rise_bytes: self.curve.rise_from(span.first).round() as i64,
            curve: self.curve.bytes.iter().map(|bytes| (bytes - floor).round() as i64).collect(),
            ..Finding::default()
        }
    }

    /// Its rate, shared out by how that figure rises in each process.
    pub fn by_process(&self, span: Span) -> Vec<(usize, f64)> {
        let mut rates = vec![0.0; span.job.processes.len()];
        for own_usage in span.job.process_usages() {
            let weight = |row: usize| self.trend.weight(row) - self.trend.weight(row + 1);
            rates[own_usage.process] +=
                own_usage.rows().map(|(row, own)| weight(row) * (self.figure)(own)).sum::<f64>();
        }
        let each = self.trend.rate / rates.iter().map(|rate| rate.max(0.0)).sum::<f64>();
        rates
            .into_iter()
            .enumerate()
            .filter(|own| own.1 > 0.0)
            .map(|(process, rate)| (process, each * rate))
            .collect()
    }
}

pub fn title_of(cause: Cause) -> &'static str {
    match cause {
        Cause::Fragmentation => "freed but resident",
        Cause::CopyOnWrite => "copied on write",
        Cause::Retained | Cause::Unattributed => "unattributed",
    }
}

/// Explains the growth that the kernel charges beyond the growing lines: by a line that pushes it up,
/// which then joins them, or else by the causes. A heap also grows to hold peaks, which grow by `peak_rate`.
pub fn explain_kernel_growth(span: Span, retained: &mut Retained, peak_rate: f64) -> Vec<KernelCause> {
    let job = span.job;
    let unexplained = retained.take_all_explained_from(job.usage_curve(CHARGED));
    let whole = span.judge(&unexplained);
    // Memory that is freed or changes hands raises one cause, and costs the job nothing.
    let rate = whole.rate.min(whole.rate_of(&job.usage_curve(|usage| usage.charged).bytes));
    // A heap finds its high-water mark in a few steps, so small growth must be sustained.
    let is_sustained = whole.steps >= (2 * MIN_STEPS).min(job.rows() - 1 - span.first);
    let least_rise = if is_sustained { PAGE_NOISE_BYTES } else { span.large_rise() };
    // What sampling misses of a leak shows up here too.
    let retained_rate: f64 = retained.growing.iter().map(|group| group.trend.rate).sum();
    let least_rate = span.threshold_rate().max(2.0 * whole.error).max(retained_rate / COMPARABLE.powi(2));
    if !job.has_kernel_figures() || rate < least_rate || span.rise_of(&whole.at_rate(rate)) < least_rise {
        return Vec::new();
    }
    if let Some(position) =
        retained.level.iter().position(|group| pushes_up(&group.curve, &unexplained, &whole))
    {
        let line = retained.level.swap_remove(position);
        retained.growing.push(Group { trend: whole.at_rate(rate), ..line });
        return Vec::new();
    }

    let mut parts =
        CAUSES.map(|(cause, figure)| (cause, figure, whole.rate_of(&job.usage_curve(figure).bytes).max(0.0)));
    // What the lines that do not grow gain or lose, the holes between them lose or gain.
    parts[0].2 = (whole.rate - parts[1].2 - parts[2].2).max(0.0);
    let scale = rate / parts.iter().map(|part| part.2).sum::<f64>();
    parts.iter_mut().for_each(|part| part.2 *= scale);
    parts[0].2 -= peak_rate;
    let is_named = |part: f64| 2.0 * COMPARABLE * part >= rate;
    let mut is_thin = false;
    let (holes, (misjudged, missed)) = (parts[0].2, sampling_doubts(span, &whole));
    if is_named(holes) && could_be_live_blocks(span, holes, &whole, misjudged + missed) {
        if let Some((position, trend)) = find_sampled_line(span, &retained.level, holes, &whole) {
            let line = retained.level.swap_remove(position);
            retained.growing.push(Group { trend, ..line });
            parts[0].2 = 0.0;
        // With no line to show for it, the two doubts are independent, and unlikely to be at their worst at once.
        } else if could_be_live_blocks(span, holes, &whole, misjudged.hypot(missed)) {
            is_thin = holes >= parts[2].2;
            (parts[0].2, parts[2].2) = (0.0, parts[2].2 + holes);
        }
    }
    let named = parts.into_iter().filter(|part| is_named(part.2));
    named
        .map(|(cause, figure, rate)| {
            let is_thin = is_thin && cause == Cause::Unattributed;
            let (figure, curve) = match is_thin {
                true => (CHARGED, unexplained.clone()),
                false => (figure, job.usage_curve(figure)),
            };
            KernelCause { cause, figure, curve, trend: whole.at_rate(rate), is_thin }
        })
        .collect()
}

/// Live blocks that the sample missed look like holes. These are the rates of them that the error of the samples
/// could hide, and that could have given no sample at all.
fn sampling_doubts(span: Span, whole: &Trend) -> (f64, f64) {
    let interval = span.job.summaries.iter().map(|summary| summary.sample_interval).max().unwrap_or(0);
    let epochs = span.job.positions[whole.measured.1] - span.job.positions[whole.measured.0];
    let error = whole.of_part(span.series(&allocated(span.job))).error;
    (2.0 * error, SAMPLES_MISSED * interval as f64 / epochs)
}

/// Whether growth at that rate, which no line explains, is not shown to be holes, if sampling can hide so much.
fn could_be_live_blocks(span: Span, rate: f64, whole: &Trend, hidden: f64) -> bool {
    let holes = whole.rate_of(&span.job.usage_curve(|usage| usage.fragmentation).bytes);
    rate <= hidden || (holes <= hidden && rate <= COMPARABLE * hidden)
}

/// The position and the trend of a line that has too few samples to show a trend by itself, but enough to show
/// that it gained at about that rate.
fn find_sampled_line(span: Span, lines: &[Group], rate: f64, whole: &Trend) -> Option<(usize, Trend)> {
    let sampled = lines.iter().enumerate().filter(|(_, line)| line.curve.variance[span.first] > 0.0);
    let trends = sampled.map(|(position, line)| (position, whole.of_part(span.series(&line.curve))));
    let (position, own) = trends.max_by(|a, b| a.1.rate.total_cmp(&b.1.rate))?;
    let fits = own.rate >= (1.5 * own.error).max(rate / 2.0) && (own.rate - rate).abs() <= 2.0 * own.error;
    fits.then(|| (position, own.at_rate(rate)))
}

/// Whether a line rises whenever the job's memory does, as garbage does that is collected at odd times.
fn pushes_up(line: &Curve, memory: &Curve, trend: &Trend) -> bool {
    let gain =
        |curve: &Curve, row: usize| trend.weight(row) * (curve.bytes[row] - curve.bytes[row - 1]).max(0.0);
    let rows = || 1..memory.bytes.len();
    let shared: f64 = rows().map(|row| gain(line, row).min(gain(memory, row))).sum();
    shared >= (1.0 - SAME_RATE) * rows().map(|row| gain(memory, row)).sum::<f64>()
}

/// The live bytes inside the allocators' regions.
fn allocated(job: &Job) -> Curve {
    let inside = |&id: &_| matches!(job.code.source(id).kind(), Some(Memory::Heap | Memory::Python));
    job.curve(job.code.source_ids().filter(inside), BYTES)
}

pub fn reconciliation(span: Span) -> Option<Reconciliation> {
    let rate = |figure: Figure| span.mean(&span.job.usage_curve(figure)).rate.round();
    let (kernel, retained, overhead) = (rate(|u| u.charged), rate(|u| u.live), rate(|u| u.overhead));
    let (fragmentation, copy_on_write) = (rate(|u| u.fragmentation), rate(|u| u.copied));
    span.job.has_kernel_figures().then(|| Reconciliation {
        kernel: kernel as i64,
        retained: retained as i64,
        overhead: overhead as i64,
        fragmentation: fragmentation as i64,
        copy_on_write: copy_on_write as i64,
        unattributed: (kernel - retained - overhead - fragmentation - copy_on_write) as i64,
        error_bytes: span.mean(&allocated(span.job)).error.ceil() as i64,
    })
}
