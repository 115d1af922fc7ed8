//! Growing, stable, or why neither can be said. `stable` has to be shown: it is what is left when
//! nothing here stands in its way.

use leakscan_trend::Rise;
use leakscan_trend::constants::{COMPARABLE, PAGE_NOISE_BYTES};

use crate::findings::Findings;
use crate::job::Job;
use crate::span::{Span, large_rise};
use crate::summary::{Basis, TraceSummary, Usage};
use crate::{NoticeKind, Options, Verdict};

/// The verdict, or the reason that there is none.
pub fn of_span(span: Span, findings: &Findings) -> Result<Verdict, String> {
    let job = span.job;
    if job.has_notice(NoticeKind::LostEvents) {
        let kernel_grows = span.matters(&span.judge(&job.usage_curve(Usage::memory)));
        if !job.has_kernel_figures() || kernel_grows != findings.job_grows {
            return Err(
                "Some allocations were not recorded, and the rest do not match the job's size. Record again."
                    .to_owned(),
            );
        }
    }
    if findings.job_grows {
        return findings.doubt.clone().map_or(Ok(Verdict::Growing), Err);
    }
    if job.summaries.iter().any(|summary| summary.misses_processes) {
        return Err(
            "What was recorded does not grow, but a part of the job is missing. Record again.".to_owned()
        );
    }
    if span.lacks_copies() {
        return Err("The rest does not grow, but what forked workers copied from their parent was not counted \
                    up to the end. In a large job a count takes time, so run it for longer. A sandbox such as \
                    gVisor allows none."
            .to_owned());
    }
    if let Some(bytes) = rise_at_the_end(job, span.first) {
        let rise = format!("{:.0} MiB above its usual peak", mebibytes(bytes));
        return Err(match job.summaries.iter().any(|summary| summary.killed.is_some()) {
            true => {
                format!("The job died {rise}, so it was not stable, but the rise was too short for a trend.")
            }
            false if job.is_running() => {
                format!("The job is now {rise}, and it is too early to tell whether that rise goes on.")
            }
            false => format!(
                "The job ended {rise}, with too little work after that rise to show that it had stopped. If \
                 that is expected, leave the end out with --to."
            ),
        });
    }
    if job.has_notice(NoticeKind::OutOfMemory) {
        return Err(
            "The job ran out of memory, though no steady growth was seen. Look at its peak.".to_owned()
        );
    }
    findings
        .undecided
        .as_ref()
        .map_or(Ok(Verdict::Stable), |(rise, line)| Err(undecided(job, rise, line.as_deref())))
}

/// How far the job ended above its peaks since the row `first`, if that is far. It takes less to have
/// been killed while rising.
fn rise_at_the_end(job: &Job, first: usize) -> Option<f64> {
    let of_trace = |summary: &TraceSummary| {
        let mut peaks: Vec<f64> =
            summary.grid.rows.iter().skip(first + 1).map(|row| row.peak.in_use()).collect();
        peaks.sort_by(f64::total_cmp);
        let (usual, least) = match (summary.killed, *peaks.last()?) {
            (Some(_), highest) => {
                (peaks[peaks.len() * 3 / 4], (large_rise(highest) / COMPARABLE).max(PAGE_NOISE_BYTES))
            }
            (None, highest) => (highest, large_rise(highest)),
        };
        Some(summary.last_in_use - usual).filter(|&rise| rise >= least)
    };
    job.summaries.iter().filter_map(of_trace).reduce(|sum, rise| sum + rise)
}

fn undecided(job: &Job, rise: &Rise, line: Option<&str>) -> String {
    let (from, to) = (&job.grid.rows[*rise.points.start()], &job.grid.rows[*rise.points.end()]);
    let when = match (job.grid.basis, &job.grid.unit) {
        (Basis::Markers(_), _) if to.epoch == from.epoch + 1 => format!("in epoch {}", from.epoch),
        (Basis::Markers(_), _) => format!("in epochs {} to {}", from.epoch, to.epoch.saturating_sub(1)),
        (Basis::Work, Some(unit)) => format!("between {0} {1} and {0} {2}", unit.name, from.work, to.work),
        _ => format!("between {:.1} s and {:.1} s", from.seconds, to.seconds),
    };
    let line = line.map(|title| format!(", at {title}")).unwrap_or_default();
    let remedy = if job.grid.basis == Basis::Time { ", or mark its epochs or steps" } else { "" };
    let longer = if job.is_running() { "Let the job run" } else { "Run the job" };
    format!(
        "Memory rose by {:.0} MiB {when}{line}, and the run does not show whether that goes on. {longer} for longer{remedy}.",
        mebibytes(rise.bytes)
    )
}

fn mebibytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 20)
}

/// Why the job has no span to judge.
pub fn too_short(job: &Job, options: &Options) -> String {
    let (count, needed) = (job.grid.count, job.grid.rows_needed());
    match options.warmup {
        Some(warmup) if job.rows() >= needed => {
            format!(
                "A warm-up of {warmup} leaves too few of the {count} epochs for a trend, which takes {needed}."
            )
        }
        _ if options.from.or(options.to).is_some() => {
            "The part between --from and --to is too short for a trend. Take a longer one.".to_owned()
        }
        _ if job.is_running() && job.grid.basis == Basis::Time => {
            "It is too early for a trend: after start-up, the job has worked for less than a second."
                .to_owned()
        }
        _ if job.is_running() => {
            format!("Too few epochs for a trend so far: {count} began, and it takes {needed}.")
        }
        _ if job.grid.basis == Basis::Time => {
            "The run is too short for a trend: after start-up, the job worked for less than a second. Run it \
             for longer, or mark epochs."
                .to_owned()
        }
        _ => format!("Too few epochs for a trend: {count} began, and it takes {needed}. Run more."),
    }
}
