//! What `leakscan holders` prints.

use leakscan_analysis::{Holder, Report, Role, Survivor, Verdict};

use super::{Detail, finding, listings};
use crate::document::{Block, Document};

const SHOWN: usize = 5;

/// How the look went, in those sentences, and then who holds what grows. If nothing is known to grow, who holds
/// the largest allocations.
pub fn holders_page(report: &Report, sentences: Vec<String>) -> Document {
    let mut document = vec![Block::Sentences(sentences)];
    let findings = report.findings.iter().enumerate().filter(|(_, found)| !found.minor).take(SHOWN);
    let findings: Vec<_> = findings.filter(|_| report.verdict != Verdict::Stable).collect();
    document.extend(
        findings.iter().map(|(position, _)| Block::Entry(finding::finding_entry(report, *position, false))),
    );
    if findings.iter().all(|(_, found)| found.holder.is_none()) {
        let is_held = |holder: &Holder| holder.examined > 0;
        let is_own =
            |survivor: &&Survivor| survivor.blame.as_ref().is_some_and(|blame| blame.role == Role::Own);
        let mut largest: Vec<_> =
            report.survivors.iter().flatten().filter(|it| it.holder.as_ref().is_some_and(is_held)).collect();
        largest.sort_by_key(|survivor| !is_own(survivor));
        let detail = Detail { all: false, stacks: false, source: true };
        document.extend(
            largest.first().map(|_| Block::Heading("The largest allocations that were looked for".into())),
        );
        document.extend(
            largest.iter().take(SHOWN).map(|it| Block::Entry(listings::survivor_entry(report, it, detail))),
        );
    }
    document
}
