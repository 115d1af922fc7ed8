//! The page's first screen.

use leakscan_analysis::Verdict;
use serde::Serialize;

use super::prose::{PageFact, Prose};
use crate::document::{Block, Tone};
use crate::pages::{job, snapshots};
use crate::rate_unit::RateUnit;
use crate::units::format_fractional_size;

const LINES_AT_DEATH: usize = 3;

#[derive(Default, Serialize)]
pub struct PageVerdict {
    word: String,
    tone: &'static str,
    /// What follows the word, such as ` by 2 MiB an epoch, and killed`.
    headline: String,
    figures: Vec<String>,
    death: Option<String>,
    /// The largest lines, if the job was killed.
    held_at_death: Vec<PageFact>,
    sentences: Vec<String>,
    warnings: Vec<String>,
    /// Whether the first finding is part of the answer.
    has_cause: bool,
    next_steps: Vec<String>,
    remarks: Vec<String>,
}

pub fn page_verdict(prose: Prose) -> PageVerdict {
    let report = prose.report;
    let Block::Verdict { word, tone, mut figures, mut sentences } = job::verdict_block(report, Vec::new())
    else {
        return PageVerdict::default();
    };
    let (unit, rate) = (RateUnit::for_report(report), report.growth.bytes_per_epoch);
    let mut headline = String::new();
    let mut shown_elsewhere = vec![job::job_command(report)];
    if report.verdict == Verdict::Growing {
        headline = format!(" by {} {}", format_fractional_size(rate as f64 * unit.epochs), unit.in_words());
        shown_elsewhere.push(unit.format_rate(rate));
    }
    if report.killed.is_some() {
        headline += ", and killed";
    } else if report.running {
        headline += ", and still running";
    }
    figures.retain(|figure| !shown_elsewhere.contains(figure));
    let warnings = job::job_warnings(report);
    sentences.retain(|sentence| !warnings.contains(sentence));

    let at_death = report.killed.and_then(|_| snapshots::end_entry(report, LINES_AT_DEATH));
    PageVerdict {
        word: word.to_lowercase(),
        tone: match tone {
            Tone::Good => "good",
            Tone::Bad => "bad",
            Tone::Unsure | Tone::Plain => "unsure",
        },
        headline,
        figures,
        death: snapshots::death_sentence(report),
        held_at_death: at_death
            .into_iter()
            .flat_map(|entry| prose.facts(entry.facts))
            .take(LINES_AT_DEATH)
            .collect(),
        sentences,
        warnings,
        has_cause: report.verdict != Verdict::Stable && report.findings.first().is_some_and(|it| !it.minor),
        next_steps: job::next_steps(report),
        remarks: job::caveats(report),
    }
}
