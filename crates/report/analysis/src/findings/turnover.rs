//! After an attach, a line that only replaces older memory seems to grow: its new blocks are recorded, and the
//! blocks that it frees never were. A leak that fills the holes of the old heap looks the same.

use leakscan_trend::constants::COMPARABLE;

use super::describe::Describer;
use super::retained::Retained;
use crate::span::Span;
use crate::summary::Usage;

/// The line that grows most, when the memory from before the attach shrinks along with it.
pub struct Turnover {
    /// What to tell the user.
    pub text: String,
    /// Whether the job's own total grows by a fair part of that line's rate.
    pub job_grows: bool,
}

impl Turnover {
    pub fn find(span: Span, retained: &Retained) -> Option<Self> {
        let line = retained.growing.iter().max_by(|a, b| a.trend.rate.total_cmp(&b.trend.rate))?;
        let lost = -line.trend.rate_of(&retained.earlier.as_ref()?.bytes);
        if 2.0 * lost < line.trend.rate {
            return None;
        }
        let total = span.judge(&span.job.usage_curve(Usage::memory));
        let title = Describer { span }.finding(line, 0.0).title;
        let text = format!(
            "{title} gains memory, but the memory from before the attach shrinks as it does. The line may only \
             be replacing what a full cache or buffer held, or it may leak into space that was free. Attach for \
             longer to tell which."
        );
        Some(Self { text, job_grows: span.matters(&total) && COMPARABLE * total.rate >= line.trend.rate })
    }
}
