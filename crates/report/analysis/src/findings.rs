//! What grows, what has settled, and what the kernel charges beyond both.
//!
//! One model judges every curve. Each line is judged alone, and then what is left of the job at three
//! levels: the sum of the other lines, the peak in each epoch, and all that the kernel charges.

mod advice;
mod callers;
mod describe;
mod groups;
mod handover;
pub mod holder;
mod native_holder;
mod owners;
mod peaks;
mod reconcile;
mod retained;
mod turnover;
mod undecided;

use std::collections::BTreeMap;

use leakscan_trend::{Rise, Trend};

pub use describe::{name, place};
pub use groups::{Key, partition};
pub use reconcile::{reconciliation, title_of};

use crate::measured::common_phase;
use crate::span::Span;
use crate::{CommonCaller, Finding, Measure, Memory, Notice, Suppressed, Suppressions};
use advice::{Adviser, List};
use describe::Describer;
use groups::Group;
use peaks::Peaks;
use retained::Retained;
use turnover::Turnover;

/// The most entries in each list of what is not growth.
const MOST_LISTED: usize = 10;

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
    /// That of all such lines, listed or not.
    pub registered_total: Rate,
    pub suppressed: Option<Suppressed>,
    pub notices: Vec<Notice>,
    pub total: Rate,
    pub by_memory: BTreeMap<Memory, Rate>,
    /// Each process's part of the total.
    pub by_process: Vec<f64>,
    /// Together, the findings are more than minor.
    pub job_grows: bool,
    /// If so, the rows between which the larger ones grow at their rates.
    pub phase: Option<(usize, usize)>,
    /// What stands in the way of `growing`, in a job that was attached.
    pub doubt: Option<String>,
    /// The part of the lines' growth that only replaces memory from before an attach.
    pub replaced_share: f64,
    /// A rise that stands in the way of `stable`, and the title of its line if it has one.
    pub undecided: Option<(Rise, Option<String>)>,
    /// The growth per epoch that the ups and downs of the other lines could hide.
    pub noise: f64,
    /// The standard deviation of the epochs' peaks.
    pub peak_scatter: f64,
}

impl Findings {
    pub fn new(span: Span, rules: &Suppressions) -> Self {
        let mut retained = Retained::judge(span);
        let peaks = Peaks::judge(span, &retained);
        let peak_rate = if peaks.growing.is_empty() { 0.0 } else { peaks.trend.rate };
        let causes = reconcile::explain_kernel_growth(span, &mut retained, peak_rate);
        let (describer, adviser) = (Describer { span }, Adviser::new(span));

        let at_floor = retained.growing.iter().map(|group| (group, Measure::Floor));
        let lines = at_floor.chain(peaks.growing.iter().map(|group| (group, Measure::Peak)));
        let (mut total, mut by_memory) = (Rate::default(), BTreeMap::<Memory, Rate>::new());
        lines.clone().for_each(|(group, _)| total.add(&group.trend, 1.0));
        causes.iter().for_each(|cause| total.add(&cause.trend, 1.0));

        let mut described = Vec::new();
        for (group, measure) in lines {
            let kinds = describer.by_memory(group);
            let sum: f64 = kinds.values().sum();
            for (memory, rate) in kinds.into_iter().filter(|_| sum > 0.0) {
                by_memory.entry(memory).or_default().add(&group.trend, rate / sum);
            }
            let mut finding = Finding { measure, ..describer.finding(group, group.trend.rate / total.bytes) };
            if measure == Measure::Peak {
                (finding.blocks_per_epoch, finding.block_bytes) = (None, None);
            }
            described.push((finding, &group.trend, Some(group), describer.by_process(group)));
        }
        described.extend(
            causes.iter().map(|cause| (cause.finding(span), &cause.trend, None, cause.by_process(span))),
        );
        described.sort_by_key(|(finding, ..)| std::cmp::Reverse(finding.bytes_per_epoch));

        let mut by_process = vec![0.0; span.job.processes.len()];
        described
            .iter()
            .flat_map(|(.., processes)| processes)
            .for_each(|&(process, rate)| by_process[process] += rate);
        let ranks = sharing_ranks(span, &by_process);
        let trends: Vec<&Trend> = described.iter().map(|&(_, trend, ..)| trend).collect();
        let job_grows = span.matter(trends.iter().copied(), ranks);
        // The fewest of the largest findings that make the job grow.
        let counts: Vec<usize> = (0..trends.len()).collect();
        let needed = counts
            .partition_point(|&count| job_grows && !span.matter(trends[..count].iter().copied(), ranks));

        let phases = trends.iter().map(|trend| (trend.rate / total.bytes, trend.measured));
        let phase = common_phase(phases).filter(|_| job_grows);

        let groups: Vec<Option<&Group>> = described.iter().map(|&(_, _, group, _)| group).collect();
        let mut growing = Vec::new();
        for (position, (mut finding, trend, _, mut processes)) in described.into_iter().enumerate() {
            finding.share = (trend.rate / total.bytes).min(1.0);
            finding.minor = position >= needed && !(job_grows && span.matters(trend));
            processes.retain(|&(_, own)| own > trend.rate / 1000.0);
            processes.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            (finding.processes, finding.process_bytes_per_epoch) =
                processes.into_iter().map(|(process, own)| (process, own.round() as i64)).unzip();
            growing.push(finding);
        }
        let mut growing = owners::rank(growing, &groups, &describer);
        // A member goes when its owner does.
        for finding in growing.iter_mut().filter(|finding| finding.owner.is_none()) {
            finding.advice = adviser.on_growth(finding);
        }

        let advised = |list, finding: Finding| Finding { advice: adviser.on_list(list, &finding), ..finding };
        let listed = |groups: &[Group], list| {
            let mut groups: Vec<&Group> = groups.iter().collect();
            groups.sort_by(|a, b| b.trend.rate.total_cmp(&a.trend.rate));
            groups
                .iter()
                .take(MOST_LISTED)
                .map(|group| advised(list, describer.finding(group, 0.0)))
                .collect()
        };
        let mut registered_total = Rate::default();
        retained.registered.iter().for_each(|group| registered_total.add(&group.trend, 1.0));
        let remainder = span.judge(&retained.unexplained_live(span));
        let undecided = undecided::find_rise(span, &retained, &remainder, &peaks);
        let undecided_line = undecided.as_ref().and_then(|rise| undecided::find_line(rise, &retained));
        let is_thin = causes.iter().any(|cause| cause.is_thin);
        let has_settled = |line: &&Group| {
            let may_be_unnamed = is_thin && line.curve.variance[span.first] > 0.0;
            !may_be_unnamed && (job_grows || undecided_line.is_none_or(|other| other.key != line.key))
        };
        let settled = retained.settled(span).into_iter().filter(has_settled).take(MOST_LISTED);
        let turnover = Turnover::find(span, &retained).filter(|_| job_grows);
        for finding in &mut growing {
            let warning = turnover.as_ref().and_then(|turnover| turnover.advice_for(finding));
            finding.advice.splice(..0, warning);
        }
        Self {
            notices: handover::notice(span, &retained).into_iter().collect(),
            replaced_share: turnover.as_ref().map_or(0.0, |turnover| turnover.share),
            doubt: turnover.and_then(|turnover| turnover.doubt),
            common_callers: callers::link(&mut growing),
            growing,
            settled: settled.map(|group| advised(List::Settled, describer.settled(group))).collect(),
            reserved: listed(&retained.reserved, List::Reserved),
            registered: listed(&retained.registered, List::Registered),
            registered_total,
            suppressed: retained.suppressed(span, rules),
            total,
            by_memory,
            by_process,
            job_grows,
            phase,
            undecided: undecided.map(|rise| (rise, undecided_line.map(|line| describer.settled(line).title))),
            noise: remainder.noise,
            peak_scatter: peaks.trend.scatter,
        }
    }
}

/// How many ranks the growth is spread over. What is minor in each of them is minor in the job.
fn sharing_ranks(span: Span, by_process: &[f64]) -> f64 {
    let mut by_rank = BTreeMap::<_, f64>::new();
    for (process, rate) in span.job.processes.iter().zip(by_process) {
        *by_rank.entry((process.run, process.rank)).or_default() += rate.max(0.0);
    }
    (by_rank.values().sum::<f64>() / by_rank.values().copied().fold(1.0, f64::max)).max(1.0)
}
