//! What grows, what has settled, and what the kernel charges beyond both.

mod advice;
mod callers;
mod crosscheck;
mod describe;
mod groups;
mod holder;
mod reconcile;
mod retained;

use std::collections::BTreeMap;

use leakscan_growth::Trend;

pub use reconcile::reconciliation;

use crate::job::Span;
use crate::{CommonCaller, Finding, Memory, Notice, NoticeKind, Suppressed, Suppressions};
use advice::Adviser;
use describe::Describer;
use groups::Group;
use retained::Retained;

/// The most entries in the lists that are not growth.
const MOST_ASIDES: usize = 10;

/// A rate in bytes per epoch, and the square of its error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    pub bytes: f64,
    pub squared_error: f64,
}

impl Rate {
    fn add(&mut self, trend: &Trend, share: f64) {
        self.bytes += share * trend.rate;
        self.squared_error += share.abs() * trend.error.powi(2);
    }
}

/// The judgement of a span.
pub struct Findings {
    pub growing: Vec<Finding>,
    pub common_callers: Vec<CommonCaller>,
    pub settled: Vec<Finding>,
    pub reserved: Vec<Finding>,
    pub registered: Vec<Finding>,
    pub suppressed: Option<Suppressed>,
    pub notices: Vec<Notice>,
    pub total: Rate,
    pub by_memory: BTreeMap<Memory, Rate>,
    /// Each process's part of the total.
    pub by_process: Vec<f64>,
    /// Memory that no finding explains rose in every step, and by enough to matter.
    pub suspicious: bool,
}

impl Findings {
    pub fn new(span: Span, rules: &Suppressions) -> Self {
        let retained = Retained::judge(span);
        let (describer, adviser) = (Describer { span }, Adviser::new(span));
        let beyond = reconcile::beyond_retained(span, &retained);

        let (mut total, mut by_memory) = (Rate::default(), BTreeMap::<Memory, Rate>::new());
        retained.growing.iter().for_each(|group| total.add(&group.trend, 1.0));
        beyond.iter().for_each(|cause| total.add(&cause.trend, cause.scale));

        let mut by_process = vec![0.0; span.job.processes.len()];
        let mut described = Vec::new();
        for group in &retained.growing {
            for (memory, rate) in describer.by_memory(group) {
                by_memory.entry(memory).or_default().add(&group.trend, rate / group.trend.rate);
            }
            described.push((
                describer.finding(group, group.trend.rate / total.bytes),
                describer.by_process(group),
            ));
        }
        described.extend(beyond.iter().map(|cause| (cause.finding(span), cause.by_process(span))));
        described.sort_by_key(|(finding, _)| std::cmp::Reverse(finding.bytes_per_epoch));

        let (mut growing, mut before) = (Vec::new(), 0.0);
        for (mut finding, mut processes) in described {
            let rate = finding.bytes_per_epoch as f64;
            finding.share = (rate / total.bytes).min(1.0);
            let needed = total.bytes >= span.threshold_rate() && before < span.threshold_rate();
            finding.minor = rate < span.threshold_rate() && !needed;
            before += rate;
            processes.iter().for_each(|&(process, rate)| by_process[process] += rate);
            processes.retain(|&(_, own)| own > rate / 1000.0);
            processes.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            (finding.processes, finding.process_bytes_per_epoch) =
                processes.into_iter().map(|(process, own)| (process, own.round() as i64)).unzip();
            finding.advice = adviser.on_growth(&finding);
            growing.push(finding);
        }

        let asides = |groups: &[Group], describe: &dyn Fn(&Group) -> Finding, list| {
            let advised = |finding: Finding| Finding { advice: adviser.on_aside(list, &finding), ..finding };
            groups.iter().take(MOST_ASIDES).map(describe).map(advised).collect()
        };
        let handed_over = retained.handovers.iter().map(|handover| {
            let (to, from) =
                (describer.finding(&handover.to, 0.0).title, describer.settled(&handover.from).title);
            let text = format!("Not growth: {to} gains only the memory that {from} loses.");
            Notice { kind: NoticeKind::Information, text }
        });
        Self {
            notices: handed_over.collect(),
            common_callers: callers::link(&mut growing),
            growing,
            settled: asides(&retained.settled, &|group| describer.settled(group), advice::List::Settled),
            reserved: asides(
                &retained.reserved,
                &|group| describer.finding(group, 0.0),
                advice::List::Reserved,
            ),
            registered: asides(
                &retained.registered,
                &|group| describer.finding(group, 0.0),
                advice::List::Registered,
            ),
            suppressed: retained.suppressed(span, rules),
            total,
            by_memory,
            by_process,
            suspicious: retained.suspicious(span),
        }
    }
}
