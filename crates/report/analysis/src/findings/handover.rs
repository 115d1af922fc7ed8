//! Second thoughts on single lines, in the light of the other lines and of the kernel's total.

use leakscan_growth::Shape;

use super::groups::Group;
use crate::digest::Usage;
use crate::job::{Curve, Span};

/// A line that gains what others lose.
pub struct Handover {
    pub to: Group,
    /// The largest of those others.
    pub from: Group,
}

/// Takes out of `growing` what only replaces the memory of lines that shrink, as when a replay
/// buffer was filled at one line and is overwritten from another.
pub fn handovers(span: Span, growing: &mut Vec<Group>, still: &[Group]) -> Vec<Handover> {
    let least = span.threshold_rate() / 10.0;
    let fall = |group: &Group| {
        let mut mirrored = Curve::exact(vec![0.0; span.job.rows()]);
        mirrored.add(&group.curve, -1.0);
        span.judge(&mirrored)
    };
    let falling = still.iter().filter(|group| -group.curve.rise_from(span.first) >= least * span.epochs());
    let mut losers: Vec<_> =
        falling.map(|group| (group, fall(group))).filter(|(_, fall)| fall.grows()).collect();
    losers.sort_by(|a, b| b.1.rate.total_cmp(&a.1.rate));

    let gained: f64 = growing.iter().map(|group| group.trend.rate).sum();
    let lost: f64 = losers.iter().map(|(_, fall)| fall.rate).sum();
    let error: f64 =
        growing.iter().map(|g| g.trend.error).chain(losers.iter().map(|(_, fall)| fall.error)).sum();
    let all_level = lost >= gained / 2.0 && gained - lost - error < span.threshold_rate();

    let mut handovers = Vec::new();
    for group in std::mem::take(growing) {
        let (rate, error) = (group.trend.rate, group.trend.error);
        // Beside a real leak, only a line that mirrors another is taken out.
        let twin =
            losers.iter().position(|(_, fall)| (fall.rate - rate).abs() <= rate / 20.0 + error + fall.error);
        let from = match (all_level, twin) {
            _ if rate < least => None,
            (true, _) => Some(losers[twin.unwrap_or(0)].0),
            (false, twin) => twin.map(|twin| losers.remove(twin).0),
        };
        match from {
            Some(from) => handovers.push(Handover { to: group, from: from.clone() }),
            None => growing.push(group),
        }
    }
    handovers
}

/// Settles the lines that are too uneven to judge alone by what the kernel charges.
pub fn ask_the_kernel(span: Span, growing: &mut Vec<Group>, still: &mut Vec<Group>) {
    if !span.job.has_kernel_figures() {
        return;
    }
    let charged = span.job.usage_curve(Usage::memory);
    let kernel = span.judge(&charged);

    // A queue that happens to be a little fuller at a few epochs, within memory that the job had.
    let kernel_rate = kernel.rate.max(span.mean(&charged).rate);
    still.extend(growing.extract_if(.., |group| {
        let rate = group.trend.rate;
        let seldom = span.steps_above(&group.curve, rate / 4.0) < 5.min(span.steps());
        group.trend.shape == Shape::Steady
            && rate >= span.threshold_rate() / 2.0
            && seldom
            && kernel_rate < rate / 4.0
    }));

    // Garbage that is collected at odd times, and pushes the job's memory up with each new peak.
    let missing = kernel.rate - growing.iter().map(|group| group.trend.rate).sum::<f64>();
    let pushes = |group: &mut Group| {
        let peak = group.curve.bytes[span.first..].iter().copied().fold(f64::MIN, f64::max);
        let rise = peak - group.curve.bytes[span.first];
        missing >= span.threshold_rate()
            && group.trend.shape == Shape::Flat
            && rise >= missing * span.epochs() / 2.0
            && span.steps_above(&group.curve, -rise / 100.0) * 10 >= span.steps() * 7
            && span.steps_above(&group.curve, rise / span.steps() as f64 / 4.0) >= 4
    };
    growing
        .extend(still.extract_if(.., pushes).map(|group| Group { trend: span.rises(&group.curve), ..group }));
}
