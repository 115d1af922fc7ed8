//! Points out a line that gains what another loses. That may be a leak beside a pool that drains, or a
//! buffer that is overwritten from a second line, and a trace cannot tell which.

use leakscan_trend::constants::SAME_RATE;

use super::describe::Describer;
use super::retained::Retained;
use crate::span::Span;
use crate::{Notice, NoticeKind};

pub fn notice(span: Span, retained: &Retained) -> Option<Notice> {
    let gainer = retained.growing.iter().max_by(|a, b| a.trend.rate.total_cmp(&b.trend.rate))?;
    let trend = Some(&gainer.trend).filter(|trend| span.matters(trend))?;
    let loser = retained
        .level
        .iter()
        .find(|line| -trend.rate_of(&line.curve.bytes) >= (1.0 - SAME_RATE) * trend.rate)?;
    let describer = Describer { span };
    let (to, from) = (describer.finding(gainer, 0.0).title, describer.settled(loser).title);
    let text = format!(
        "{to} gains about as much as {from} loses. If one overwrites the other's buffer, the growth will \
         stop once all of it is overwritten; run for that long, or suppress the line."
    );
    Some(Notice { kind: NoticeKind::Information, text })
}
