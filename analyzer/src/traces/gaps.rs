//! The warnings about traces that could not be read to their end. The analysis does not know the files' names.

use std::path::Path;

use leakscan_analysis::{Notice, NoticeKind, Report};
use leakscan_trace::Ending;

use crate::output;

/// None for a trace that its collector closed.
pub fn ending_notice(path: &Path, ending: &Ending) -> Option<Notice> {
    let (kind, problem) = match ending {
        Ending::Closed => return None,
        Ending::Running => {
            (NoticeKind::Cut, "the job is still running; this is what it has recorded so far.".to_owned())
        }
        Ending::Cut => (
            NoticeKind::Cut,
            "the trace was not closed: it was cut short, is still being written, or leakscan was killed."
                .to_owned(),
        ),
        Ending::Damaged { offset, cause } => (
            NoticeKind::Damaged,
            format!("the trace is damaged at byte {offset} ({cause}). Only what comes before was read."),
        ),
    };
    Some(Notice { kind, text: format!("{}: {problem}", path.display()) })
}

/// Puts notices from [`ending_notice`] in place of the analysis's own.
pub fn replace_ending_notices(report: &mut Report, notices: impl IntoIterator<Item = Notice>) {
    report.notices.retain(|notice| !is_about_ending(notice));
    report.notices.extend(notices);
    report.notices.sort_by_key(|notice| notice.kind);
}

/// Says on stderr what is missing from a report, for outputs that a person will not read.
pub fn print_gaps(report: &Report, prefix: &str) {
    let gaps = report
        .notices
        .iter()
        .filter(|notice| is_about_ending(notice) || notice.kind == NoticeKind::LostEvents);
    gaps.for_each(|notice| output::print_message(format_args!("{prefix}{}", notice.text)));
}

fn is_about_ending(notice: &Notice) -> bool {
    matches!(notice.kind, NoticeKind::Cut | NoticeKind::Damaged)
}
