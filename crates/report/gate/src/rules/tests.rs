//! The cases that a real recording gives only by chance.

use leakscan_analysis::{EpochSource, Epochs, Frame, Judged, Notice, Process, Reconciliation};

use super::*;

const UNSURE: Outcome = Outcome::CannotTell(Uncertainty::ErrorBar);

/// Findings as function, growth and error.
fn growing_report(findings: &[(&str, i64, i64)]) -> Report {
    let finding = |&(function, bytes_per_epoch, error_bytes): &(&str, i64, i64)| {
        let blame = Some(Frame { function: function.into(), ..Frame::default() });
        Finding { blame, bytes_per_epoch, error_bytes, ..Finding::default() }
    };
    let (bytes_per_epoch, error_bytes) =
        findings.iter().fold((0, 0), |sum, next| (sum.0 + next.1, sum.1 + next.2));
    Report {
        verdict: Verdict::Growing,
        complete: true,
        epochs: Epochs { source: EpochSource::Api, seconds: 2.0, ..Epochs::default() },
        judged: Some(Judged::default()),
        growth: Growth { bytes_per_epoch, error_bytes, ..Growth::default() },
        threshold_bytes_per_epoch: 50,
        processes: vec![Process::default()],
        findings: findings.iter().map(finding).collect(),
        ..Report::default()
    }
}

fn outcome_under_limit(report: &Report, limit: &str) -> Outcome {
    check_growth_limit(report, limit.parse().unwrap()).outcome
}

#[test]
fn an_error_bar_astride_the_limit_decides_nothing() {
    let report = growing_report(&[("f", 1000, 100)]);
    let outcomes = ["899", "900", "1099", "1100"].map(|limit| outcome_under_limit(&report, limit));
    assert_eq!(outcomes, [Outcome::Fail, UNSURE, UNSURE, Outcome::Pass]);
    assert_eq!(
        ["26999/min", "33000/min"].map(|limit| outcome_under_limit(&report, limit)),
        [Outcome::Fail, Outcome::Pass]
    );
}

#[test]
fn a_limit_below_the_sampling_noise_cannot_pass() {
    let reconciliation = Some(Reconciliation { error_bytes: 500, ..Reconciliation::default() });
    let report = Report { reconciliation, ..growing_report(&[]) };
    let outcomes = ["499", "heap=499", "500", "pinned=0"].map(|limit| outcome_under_limit(&report, limit));
    assert_eq!(outcomes, [UNSURE, UNSURE, Outcome::Pass, Outcome::Pass]);
}

#[test]
fn an_inconclusive_report_passes_no_limit() {
    let report = Report { verdict: Verdict::Inconclusive, ..growing_report(&[]) };
    assert_eq!(outcome_under_limit(&report, "1G"), Outcome::CannotTell(Uncertainty::Inconclusive));
}

#[test]
fn a_window_is_not_taken_for_an_epoch_of_a_job_that_has_epochs() {
    let mut report = growing_report(&[("f", 1000, 0)]);
    report.epochs.source = EpochSource::Time;
    assert_eq!(outcome_under_limit(&report, "2000"), Outcome::Pass);
    report.epochs.recorded.push(Default::default());
    assert_eq!(outcome_under_limit(&report, "2000"), Outcome::CannotTell(Uncertainty::NoEpochs));
    assert_eq!(outcome_under_limit(&report, "400/s"), Outcome::Fail);
}

#[test]
fn lost_events_neither_pass_nor_fail() {
    let notices = vec![Notice { kind: NoticeKind::LostEvents, ..Notice::default() }];
    let report = Report { notices, complete: false, ..growing_report(&[("f", 1000, 0)]) };
    for outcome in [
        outcome_under_limit(&report, "1"),
        outcome_under_limit(&report, "1M"),
        check_verdict(&report).outcome,
    ] {
        assert_eq!(outcome, Outcome::CannotTell(Uncertainty::LostEvents));
    }
}

#[test]
fn a_baseline_covers_each_finding_by_itself() {
    let baseline = growing_report(&[("f", 1000, 0), ("g", 5000, 0)]);
    let outcome = |now: &[_]| check_baseline(&growing_report(now), &baseline, Tolerance::Part(0.2)).outcome;
    assert_eq!(outcome(&[("f", 1200, 0), ("g", 5000, 900), ("minor", 50, 0)]), Outcome::Pass);
    assert_eq!(outcome(&[("f", 1300, 0)]), Outcome::Fail);
    assert_eq!(outcome(&[("new", 100, 0)]), Outcome::Fail);
    assert_eq!(outcome(&[("f", 1200, 200)]), UNSURE);
}

#[test]
fn windows_of_different_lengths_are_compared_per_second() {
    let timed = |seconds, bytes| {
        let epochs = Epochs { source: EpochSource::Time, seconds, ..Epochs::default() };
        Report { epochs, ..growing_report(&[("f", bytes, 0)]) }
    };
    let outcome = |now| check_baseline(&now, &timed(1.0, 1000), Tolerance::Bytes(0)).outcome;
    assert_eq!([timed(4.0, 4000), timed(0.5, 1000)].map(outcome), [Outcome::Pass, Outcome::Fail]);
}
