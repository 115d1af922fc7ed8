//! Growth that the kernel charges and live blocks do not explain.

use leakscan_growth::{Shape, Trend};

use super::retained::Retained;
use crate::digest::Usage;
use crate::job::{BYTES, Curve, Job, Span};
use crate::{Cause, Finding, Memory, Reconciliation};

/// The kernel's figures move by this much for no reason of the job's.
const PAGE_NOISE: f64 = (2 << 20) as f64;
/// Fewer rises than this are a heap that finds its high-water mark.
const LEAST_RISES: usize = 4;
/// Beside retained growth, a cause is named from this part of it on.
const LEAST_SHARE: f64 = 0.05;

type Figure = fn(&Usage) -> f64;
const CAUSES: [(Cause, Figure); 3] = [
    (Cause::Fragmentation, |usage| usage.fragmentation),
    (Cause::CopyOnWrite, |usage| usage.copied),
    (Cause::Unattributed, |usage| usage.unattributed),
];

/// A cause that grows.
pub struct Beyond {
    cause: Cause,
    figure: Figure,
    curve: Curve,
    pub trend: Trend,
    /// The part of the trend that the kernel's total bears out.
    pub scale: f64,
}

impl Beyond {
    pub fn finding(&self, span: Span) -> Finding {
        let title = match self.cause {
            Cause::Fragmentation => "freed but resident",
            Cause::CopyOnWrite => "copied on write",
            Cause::Retained | Cause::Unattributed => "unattributed",
        };
        let floor = self.curve.bytes.iter().copied().fold(0.0, f64::min);
        Finding {
            cause: self.cause,
            bytes_per_epoch: (self.scale * self.trend.rate).round() as i64,
            error_bytes: self.trend.error.ceil() as i64,
            title: title.to_owned(),
            shape: self.trend.shape.into(),
            rise_bytes: self.curve.rise_from(span.first).round() as i64,
            curve: self.curve.bytes.iter().map(|bytes| (bytes - floor).round() as i64).collect(),
            ..Finding::default()
        }
    }

    /// Its rate, shared out by how that figure rises in each process.
    pub fn by_process(&self, span: Span) -> Vec<(usize, f64)> {
        let mut rates = vec![0.0; span.job.processes.len()];
        for presence in span.job.presences() {
            let weight = |row: usize| self.trend.weight(row) - self.trend.weight(row + 1);
            rates[presence.process] +=
                presence.rows().map(|(row, own)| weight(row) * (self.figure)(own)).sum::<f64>();
        }
        let each = self.scale * self.trend.rate / rates.iter().map(|rate| rate.max(0.0)).sum::<f64>();
        rates
            .into_iter()
            .enumerate()
            .filter(|own| own.1 > 0.0)
            .map(|(process, rate)| (process, each * rate))
            .collect()
    }
}

/// The causes that grow, cut down to what the kernel's total leaves room for: memory that is freed
/// or changes hands raises one cause, and costs the job nothing.
pub fn beyond_retained(span: Span, retained: &Retained) -> Vec<Beyond> {
    let job = span.job;
    let mut unexplained = job.usage_curve(|usage| usage.charged - usage.overhead);
    unexplained.add(&retained.explained, -1.0);
    let whole = span.judge(&unexplained);
    let retained_rate: f64 = retained.growing.iter().map(|group| group.trend.rate).sum();
    let least =
        (PAGE_NOISE / span.epochs()).max(span.threshold_rate() / 2.0).max(LEAST_SHARE * retained_rate);
    let charged = job.usage_curve(|usage| usage.charged);
    let charged_rate = span.judge(&charged).rate.max(span.mean(&charged).rate);
    let room = charged_rate.min(if whole.grows() { whole.rate } else { span.mean(&unexplained).rate });
    let sustained = whole.shape == Shape::Pool
        || span.steps_above(&unexplained, room / 4.0) >= LEAST_RISES.min(span.steps());
    // What sampling misses of a leak shows up here, so the room must clear that error by a margin.
    let least = least.max(2.0 * span.mean(&retained.explained).error);
    if !job.has_kernel_figures() || room < least || !sustained {
        return Vec::new();
    }

    let mut causes: Vec<Beyond> = CAUSES
        .into_iter()
        .map(|(cause, figure)| {
            let mut curve = job.usage_curve(figure);
            if cause == Cause::Fragmentation {
                curve.variance = allocated(job).variance;
            }
            Beyond { cause, figure, trend: span.judge(&curve), curve, scale: 1.0 }
        })
        .collect();
    let part_of_whole = |cause: &Beyond| whole.rate_of(&cause.curve.bytes);
    let unnamed = causes.iter().filter(|cause| cause.trend.rate < least);
    let nearest = unnamed.map(|c| (c.cause, c.figure, part_of_whole(c))).max_by(|a, b| a.2.total_cmp(&b.2));
    causes.retain(|cause| cause.trend.rate >= least);

    let named: f64 = causes.iter().map(|cause| cause.trend.rate).sum();
    if whole.grows() && named < room / 2.0 {
        // The total grows, though noise hides which part does. That must not pass for stable.
        let left = room - named;
        let likely =
            nearest.filter(|nearest| nearest.2 >= left / 2.0).map(|(cause, figure, _)| (cause, figure));
        let fallback = (Cause::Unattributed, Usage::memory as Figure);
        if let Some((cause, figure)) = likely.or((left > retained_rate + named).then_some(fallback)) {
            causes.retain(|other| other.cause != cause);
            let left = room - causes.iter().map(|cause| cause.trend.rate).sum::<f64>();
            causes.push(Beyond { cause, figure, curve: unexplained, scale: left / whole.rate, trend: whole });
        }
    } else if named > 1.1 * room {
        causes.iter_mut().for_each(|cause| cause.scale = room / named);
    }
    causes
}

/// The live bytes inside the allocators' regions.
fn allocated(job: &Job) -> Curve {
    let inside = |&id: &_| matches!(job.catalog.source(id).kind(), Some(Memory::Heap | Memory::Python));
    job.curve(job.catalog.source_ids().filter(inside), BYTES)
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
