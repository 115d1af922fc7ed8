//! The tables at the foot of the page.

use leakscan_analysis::{Process, ProcessEnd, Report};

use crate::document::{Block, Document, Table};
use crate::pages::{Detail, listings};
use crate::rate_unit::RateUnit;

pub fn details_page(report: &Report) -> Document {
    let everything = Detail { all: true, stacks: false, source: true };
    let mut document = listings::not_growth_sections(report, everything);
    document.extend(suppressions_section(report));
    if !report.ranks.is_empty() {
        document.extend(listings::ranks_or_processes_section(report));
    }
    document.extend(processes_section(report));
    document
}

fn suppressions_section(report: &Report) -> Document {
    let Some(suppressed) = &report.suppressed else { return Vec::new() };
    let unit = RateUnit::for_report(report);
    let used =
        suppressed.used.iter().map(|used| vec![unit.format_rate(used.bytes_per_epoch), used.rule.clone()]);
    let unused = suppressed.unused.iter().map(|rule| vec!["no match".to_owned(), rule.clone()]);
    let table = Table::with_prose(&["growth", "rule"], used.chain(unused));
    vec![Block::Heading("Suppression rules".to_owned()), Block::Table(table)]
}

fn processes_section(report: &Report) -> Document {
    let unit = RateUnit::for_report(report);
    let row = |process: &Process| {
        let ending = process.exit.map(|end| match end {
            ProcessEnd::Code(code) => format!("code {code}"),
            ProcessEnd::Signal(signal) => format!("signal {signal}"),
        });
        vec![
            process.pid.to_string(),
            process.rank.map(|rank| rank.to_string()).unwrap_or_default(),
            report.judged.as_ref().map(|_| unit.format_rate(process.bytes_per_epoch)).unwrap_or_default(),
            ending.unwrap_or_default(),
            process.command.join(" ") + process.untraced.map_or("", |_| " (not traced)"),
        ]
    };
    if report.processes.is_empty() {
        return Vec::new();
    }
    let header = ["pid", "rank", "growth", "ended with", "command"];
    let table = Table::with_prose(&header, report.processes.iter().map(row));
    vec![Block::Heading("Processes".to_owned()), Block::Table(table)]
}
