//! Growing, stable, or why neither can be said.

use leakscan_growth::MIN_POINTS;

use crate::digest::Usage;
use crate::findings::Findings;
use crate::job::{Job, Span};
use crate::{EpochSource, NoticeKind, Options, Verdict};

/// With no more steps than this, an uneven leak cannot be told from noise.
const FEW_STEPS: usize = MIN_POINTS + 1;

/// The verdict, or the reason that there is none.
pub fn of_span(span: Span, findings: &Findings) -> Result<Verdict, String> {
    let job = span.job;
    let growing = findings.total.bytes >= span.threshold_rate();
    if job
        .digests
        .iter()
        .flat_map(|digest| &digest.notices)
        .any(|notice| notice.kind == NoticeKind::LostEvents)
    {
        let kernel_grows = span.judge(&job.usage_curve(Usage::memory)).rate >= span.threshold_rate();
        if !job.has_kernel_figures() || kernel_grows != growing {
            return Err("Events were lost, and the kernel's figures do not bear out the rest. Record again."
                .to_owned());
        }
    }
    if !growing && findings.suspicious && span.steps() <= FEW_STEPS {
        return Err(
            "Memory rose in every epoch, but too unevenly for so few to show a trend. Run more.".to_owned()
        );
    }
    Ok(if growing { Verdict::Growing } else { Verdict::Stable })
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
        _ if job.grid.source == EpochSource::Time => {
            "The run is too short for a trend. Run for a second or more after start-up, or mark epochs."
                .to_owned()
        }
        _ => format!("Too few epochs for a trend: {count} began, and it takes {needed}. Run more."),
    }
}
