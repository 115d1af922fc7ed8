//! What `check` says: each rule's outcome, and the lines behind a failure.

use std::collections::HashSet;

use leakscan_analysis::{Memory, Report};
use leakscan_gate::{
    Contributor, GrowthLimit, GrowthRate, Outcome, Rule, RuleResult, SizeChange, Tolerance, Uncertainty,
};

use super::{finding, job, listings, snapshots};
use crate::document::{Block, Document, Fact, Table, Tone};
use crate::rate_unit::{RateUnit, has_epochs};
use crate::units::{
    count_with_noun, format_fractional_size, format_number, format_range, format_size, format_work,
};

const IN_FULL: usize = 5;
const IN_BRIEF: usize = 40;
const ON_ERROR_BARS: &str = "record a longer run, or with --exact";

/// What `leakscan check` prints.
pub fn check_page(report: &Report, results: &[RuleResult]) -> Document {
    let (word, tone) = outcome_word(leakscan_gate::worst_outcome(results));
    let mut sentences = job::death_sentences(report);
    sentences.extend(results.iter().map(|result| result_sentence(report, result)));
    sentences.extend(job::headline_sentences(report));
    sentences.extend(job::job_warnings(report));
    sentences.dedup();
    let figures = vec![job::job_command(report), job::run_summary(report)];
    let mut document = vec![Block::Verdict { word: word.to_owned(), tone, figures, sentences }];
    document.extend(contributor_blocks(report, results));

    let has_failed = |is_rule: fn(&Rule) -> bool| {
        results.iter().any(|result| result.outcome == Outcome::Fail && is_rule(&result.rule))
    };
    if has_failed(|rule| matches!(rule, Rule::MaxGrowth(limit) if limit.memory == Some(Memory::Pinned))) {
        document.extend(listings::registered_section(report, IN_BRIEF));
    }
    if has_failed(|rule| matches!(rule, Rule::MaxPeak(_) | Rule::BaselinePeak(_))) {
        document.extend(snapshots::peak_entry(report, snapshots::LINES_SHOWN).map(Block::Entry));
    }
    if has_failed(|rule| matches!(rule, Rule::MaxPeak(_) | Rule::BaselineLevel(_))) {
        document.extend(snapshots::end_entry(report, snapshots::LINES_SHOWN).map(Block::Entry));
    }
    let remarks = job::suppression_remarks(report);
    if !remarks.is_empty() {
        document.push(Block::Sentences(remarks));
    }
    document
}

/// A rule's name, which stays the same from run to run.
pub fn rule_name(rule: &Rule) -> String {
    match rule {
        Rule::Verdict => "not growing".to_owned(),
        Rule::MaxGrowth(limit) => format!("{} at most {}", limited_growth(limit), format_limit(&limit.rate)),
        Rule::MaxPeak(bytes) => format!("peak at most {}", format_fractional_size(*bytes as f64)),
        Rule::BaselineGrowth(_) => "no worse than the baseline".to_owned(),
        Rule::BaselinePeak(_) => "peak near the baseline's".to_owned(),
        Rule::BaselineLevel(_) => "level near the baseline's".to_owned(),
    }
}

/// One rule's outcome and its grounds.
pub fn result_sentence(report: &Report, result: &RuleResult) -> String {
    let (measured, bound) = measured_and_allowed(report, result);
    let comparison = |is_over: bool| match result.rule {
        Rule::Verdict if is_over => format!("the job is growing by {measured}"),
        Rule::Verdict => "memory is stable".to_owned(),
        _ => format!("{measured} is {} {bound}", if is_over { "over" } else { "within" }),
    };
    let uncertainty = match result.outcome {
        Outcome::Pass => return comparison(false),
        Outcome::Fail => return comparison(true),
        Outcome::CannotTell(uncertainty) => uncertainty,
    };
    match uncertainty {
        Uncertainty::ErrorBar => format!("{measured} may be on either side of {bound}; {ON_ERROR_BARS}"),
        Uncertainty::ThinSample => {
            "too few allocations were sampled to compare the runs line by line; record both with --exact"
                .to_owned()
        }
        Uncertainty::Running => format!("{} so far, but the job is still running", comparison(false)),
        Uncertainty::Unfinished => format!("{}, but part of the run is missing", comparison(false)),
        Uncertainty::Killed if report.oom_killed => {
            format!("{}, but the job ran out of memory", comparison(false))
        }
        Uncertainty::Killed => format!("{}, but the job was killed while rising", comparison(false)),
        Uncertainty::LostEvents => "the figures cannot be trusted; record the job again".to_owned(),
        Uncertainty::Untraced => format!("no process was traced, so {bound} cannot be checked"),
        Uncertainty::Unrecorded(memory) => {
            let switch = if memory == Memory::Pinned { "LEAKSCAN_CUDA=0" } else { "--no-inject" };
            format!("{memory} memory was not recorded, so {bound} cannot be checked; record without {switch}")
        }
        Uncertainty::Inconclusive => report.reason.clone().unwrap_or_else(|| ON_ERROR_BARS.to_owned()),
        Uncertainty::NoEpochs | Uncertainty::UnitNotCounted | Uncertainty::NoWork => {
            wrong_unit_sentence(report, &result.rule, uncertainty)
        }
    }
}

/// Says which units the job has, and what to write.
fn wrong_unit_sentence(report: &Report, rule: &Rule, uncertainty: Uncertainty) -> String {
    let (flag, rate) = match rule {
        Rule::MaxGrowth(limit) => ("--max-growth", &limit.rate),
        Rule::BaselineGrowth(Tolerance::Rate(rate)) => ("--tolerance", rate),
        _ => unreachable!("only rules with a rate have a unit"),
    };
    let problem = match (uncertainty, &report.work) {
        (Uncertainty::NoEpochs, _) if report.epochs.recorded.is_empty() => {
            "the job marked no epochs".to_owned()
        }
        (Uncertainty::NoEpochs, _) => "this report is not by the job's epochs".to_owned(),
        (Uncertainty::NoWork, _) => format!("the job did no {} after its warm-up", rate.unit),
        (_, Some(work)) => format!("the job counted no \"{}\", only {}", rate.unit, format_work(work)),
        (_, None) => format!("the job counted no \"{}\", and no other unit of work", rate.unit),
    };
    let work = RateUnit::of_work(report).map(|work| work.name);
    let units = work.into_iter().chain(has_epochs(report).then_some("epoch")).chain(["h"]);
    let flags: Vec<String> = units.map(|unit| format!("{flag} SIZE/{unit}")).collect();
    format!("{flag} {} cannot be checked: {problem}; use {}", format_limit(rate), flags.join(" or "))
}

/// The findings behind the rules that did not pass, each once.
fn contributor_blocks(report: &Report, results: &[RuleResult]) -> Document {
    let mut seen = HashSet::new();
    let mut listed: Vec<(&Rule, &Contributor)> = Vec::new();
    for result in results.iter().filter(|result| result.outcome != Outcome::Pass) {
        let unseen = result.contributors.iter().filter(|contributor| seen.insert(contributor.position));
        listed.extend(unseen.map(|contributor| (&result.rule, contributor)));
    }
    let rate_unit = RateUnit::for_report(report);
    let baseline_of = |rule: &Rule, contributor: &Contributor| {
        let known = contributor.baseline.map(|bytes| rate_unit.format_rate(bytes));
        matches!(rule, Rule::BaselineGrowth(_))
            .then(|| known.unwrap_or_else(|| "none: this is new".to_owned()))
    };
    let found = |contributor: &Contributor| &report.findings[contributor.position];
    let largest = listed.iter().map(|(_, each)| found(each).bytes_per_epoch).max().unwrap_or(0);
    let (minor, listed): (Vec<_>, Vec<_>) = listed.into_iter().partition(|(_, each)| {
        found(each).minor && finding::is_dwarfed(found(each).bytes_per_epoch, largest)
    });
    let minor = finding::minor_findings_sentence(report, minor.iter().map(|(_, each)| found(each)));
    let minor = minor.map(|sentence| Block::Sentences(vec![sentence + "."]));
    let major = listed.iter().take(IN_FULL).filter(|(_, each)| !report.findings[each.position].minor).count();
    let (in_full, rest) = listed.split_at(if major > 0 { major } else { listed.len().min(IN_FULL) });
    let entries = in_full.iter().map(|(rule, contributor)| {
        let mut entry = finding::finding_entry(report, contributor.position, false);
        entry.facts.extend(baseline_of(rule, contributor).map(|known| Fact::remark("baseline", known)));
        Block::Entry(entry)
    });
    let mut document: Document = entries.collect();
    if rest.is_empty() {
        document.extend(minor);
        return document;
    }

    let rows = rest.iter().take(IN_BRIEF).map(|(rule, contributor)| {
        let found = found(contributor);
        let known = baseline_of(rule, contributor).map(|known| format!("; baseline {known}"));
        let place = finding::finding_title(report, found) + &known.unwrap_or_default();
        vec![rate_unit.format_rate(found.bytes_per_epoch), place]
    });
    let mut heading = count_with_noun(rest.len(), "smaller finding");
    if rest.len() > IN_BRIEF {
        heading += &format!(", the first {IN_BRIEF} (leakscan report --all shows each)");
    }
    document.extend([Block::Heading(heading), Block::Table(Table::with_prose(&["growth", "where"], rows))]);
    document.extend(minor);
    document
}

fn outcome_word(outcome: Outcome) -> (&'static str, Tone) {
    match outcome {
        Outcome::Pass => ("PASSED", Tone::Good),
        Outcome::CannotTell(_) => ("CANNOT TELL", Tone::Unsure),
        Outcome::Fail => ("FAILED", Tone::Bad),
    }
}

/// What was measured, and what it was held against.
fn measured_and_allowed(report: &Report, result: &RuleResult) -> (String, String) {
    let (bytes, error, allowed) = (result.bytes as i64, result.error as i64, result.allowed as i64);
    let rate_unit = RateUnit::for_report(report);
    let error_bar = if error > 0 { format!(" ± {}", format_size(error)) } else { String::new() };
    // Rounded to three digits, a figure that is just over its limit would read as equal to it.
    let mut amount = format_fractional_size(result.bytes);
    if bytes != allowed && amount == format_size(allowed) {
        amount = format!("{bytes} B");
    }
    let size_change = |name: &str, change: &SizeChange| {
        let measured =
            format!("the {name}, {} since the baseline,", format_range(change.before, change.after));
        (measured, format!("the {} allowed", format_size(change.allowed)))
    };
    match &result.rule {
        Rule::Verdict => (rate_unit.format_estimate(bytes, error), String::new()),
        Rule::MaxGrowth(limit) => {
            let sign = if result.bytes > 0.0 { "+" } else { "" };
            let measured =
                format!("{} of {sign}{amount}/{}{error_bar}", limited_growth(limit), limit.rate.unit);
            (measured, format!("the limit of {}", format_limit(&limit.rate)))
        }
        Rule::MaxPeak(_) => {
            (format!("the peak of {amount}{error_bar}"), format!("the limit of {}", format_size(allowed)))
        }
        Rule::BaselineGrowth(tolerance) => {
            let covered = match tolerance {
                Tolerance::Part(part) => format!("the baseline plus {}%", format_number(part * 100.0)),
                Tolerance::Rate(_) => "the baseline".to_owned(),
            };
            let measured = format!("growth of {} beyond {covered}", rate_unit.format_estimate(bytes, error));
            (measured, format!("the {} allowed", rate_unit.format_rate(allowed)))
        }
        Rule::BaselinePeak(change) => size_change("peak", change),
        Rule::BaselineLevel(change) => size_change("usual size", change),
    }
}

/// `growth` or `pinned growth`.
fn limited_growth(limit: &GrowthLimit) -> String {
    limit.memory.map_or("growth".to_owned(), |memory| format!("{memory} growth"))
}

fn format_limit(rate: &GrowthRate) -> String {
    format!("{}/{}", format_fractional_size(rate.bytes as f64), rate.unit)
}
