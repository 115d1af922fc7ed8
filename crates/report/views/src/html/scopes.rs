//! The parts of a job that the page can show alone: its ranks and its lasting processes.

use leakscan_analysis::{Process, Rank, Report};
use serde::Serialize;

use crate::names;

#[derive(Serialize)]
pub struct Scope<'a> {
    /// `Ranks` or `Processes`.
    group: &'static str,
    label: String,
    /// Positions in [`Report::processes`].
    processes: Vec<usize>,
    bytes_per_epoch: i64,
    curve: &'a [i64],
}

/// A process that is all there is of its rank, or of the job, is not listed again.
pub fn scopes(report: &Report) -> Vec<Scope<'_>> {
    let lasting: Vec<(usize, &Process)> =
        report.processes.iter().enumerate().filter(|(_, process)| !process.curve.is_empty()).collect();
    let has_company = |process: &Process| match report.ranks.iter().find(|rank| is_in_rank(process, rank)) {
        Some(rank) => lasting.iter().filter(|(_, other)| is_in_rank(other, rank)).nth(1).is_some(),
        None => lasting.len() > 1,
    };
    let processes = lasting.iter().filter(|(_, process)| has_company(process)).map(|&(position, process)| {
        let rank = process.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
        Scope {
            group: "Processes",
            label: format!("Process {}{rank} ({})", process.pid, names::command_line(&process.command)),
            processes: vec![position],
            bytes_per_epoch: process.bytes_per_epoch,
            curve: &process.curve,
        }
    });
    report.ranks.iter().map(|rank| of_rank(report, rank)).chain(processes).collect()
}

fn of_rank<'a>(report: &Report, rank: &'a Rank) -> Scope<'a> {
    let trace = rank.run + 1;
    let is_repeated = report.ranks.iter().any(|other| other.rank == rank.rank && other.run != rank.run);
    let name = match rank.rank {
        Some(number) if is_repeated => format!("Rank {number} of trace {trace}"),
        Some(number) => format!("Rank {number}"),
        None => format!("Trace {trace}"),
    };
    let host = report.runs.get(rank.run).map_or("", |run| &run.host);
    let members = report.processes.iter().enumerate().filter(|(_, process)| is_in_rank(process, rank));
    Scope {
        group: "Ranks",
        label: format!("{name} on {host}"),
        processes: members.map(|(position, _)| position).collect(),
        bytes_per_epoch: rank.bytes_per_epoch,
        curve: &rank.curve,
    }
}

fn is_in_rank(process: &Process, rank: &Rank) -> bool {
    (process.rank, process.run) == (rank.rank, rank.run)
}
