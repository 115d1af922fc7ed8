//! After an attach, a line can seem to grow though the job does not.
//!
//! One that only replaces older memory has its new blocks recorded, while the blocks that it frees never were. A
//! leak that fills the holes of the old heap looks the same. And a pointer to `free` that the job copied before the
//! attach leads past the hooks.

use leakscan_trend::constants::COMPARABLE;

use super::describe::Describer;
use super::retained::Retained;
use crate::span::Span;
use crate::summary::Usage;
use crate::{Finding, Memory};

/// How far the growing lines of an attached job outrun its total.
pub struct Turnover {
    /// How fast the memory from before the attach shrinks while they grow.
    replaced: f64,
    /// The same as a part of their growth.
    pub share: f64,
    /// Set if the total does not bear their growth out: what to tell the user.
    pub doubt: Option<String>,
}

impl Turnover {
    pub fn find(span: Span, retained: &Retained) -> Option<Self> {
        span.job.summaries.iter().find(|summary| summary.run.attach.is_some())?;
        // The kernel need not charge the process for pinned memory.
        let lines = retained.growing.iter().filter(|line| line.key.memory != Some(Memory::Pinned));
        let largest = lines.clone().max_by(|a, b| a.trend.rate.total_cmp(&b.trend.rate))?;
        let (rate, trend) = (lines.map(|line| line.trend.rate).sum::<f64>(), &largest.trend);
        let replaced =
            retained.earlier.as_ref().map_or(0.0, |earlier| -trend.rate_of(&earlier.bytes)).clamp(0.0, rate);
        let (total, is_replacing) = (span.job.usage_curve(Usage::memory), 2.0 * replaced >= rate);
        let total_rate = if is_replacing { span.judge(&total).rate } else { trend.rate_of(&total.bytes) };
        let doubt = (COMPARABLE * total_rate < rate).then(|| {
            let title = Describer { span }.finding(largest, 0.0).title;
            match is_replacing {
                true => format!(
                    "{title} gains memory, but the memory from before the attach shrinks as it does. The line may \
                     only be replacing what a full cache or buffer held, or it may leak into space that was free. \
                     Attach for longer to tell which."
                ),
                false => format!(
                    "{title} seems to gain memory, but the job's total does not. Its blocks may be freed in a way \
                     that an attach cannot see. Restart the job with `leakscan run` to tell."
                ),
            }
        });
        Some(Self { replaced, share: replaced / rate, doubt })
    }

    /// A warning for a finding whose growth the shrinking could mostly explain.
    pub fn advice_for(&self, finding: &Finding) -> Option<String> {
        let is_explained = 2.0 * self.replaced >= finding.bytes_per_epoch as f64;
        (is_explained && !finding.minor && finding.memory.is_some() && self.doubt.is_none()).then(|| {
            "This line may not leak: the memory from before the attach shrinks about as fast, so it may only be \
             replacing what a full cache or buffer held. The job's total grows more slowly than its lines."
                .to_owned()
        })
    }
}
