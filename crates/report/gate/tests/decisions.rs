//! The cases that a real recording gives only by chance.

use leakscan_analysis::{
    Cause, EpochSource, Epochs, Finding, Frame, Growth, HistoryPoint, Judged, Killed, Measure, Notice,
    NoticeKind, Process, Reconciliation, Report, Row, Snapshot, Verdict, Work,
};
use leakscan_gate::Outcome::{CannotTell, Fail, Pass};
use leakscan_gate::{
    ChangeStatus, Comparison, JobChange, Outcome, Uncertainty, check_baseline, check_growth_limit,
    check_peak_limit, check_verdict, worst_outcome,
};

const UNSURE: Outcome = CannotTell(Uncertainty::ErrorBar);
const MIB: i64 = 1 << 20;

/// Ten epochs. The findings are given as function, growth and sampling error.
fn report_of(findings: &[(&str, i64, i64)]) -> Report {
    let finding = |&(function, bytes_per_epoch, error_bytes): &(&str, i64, i64)| {
        let blame = Some(Frame { function: function.into(), ..Frame::default() });
        Finding { blame, bytes_per_epoch, error_bytes, ..Finding::default() }
    };
    let (bytes_per_epoch, error_bytes) =
        findings.iter().fold((0, 0), |sum, next| (sum.0 + next.1, sum.1 + next.2));
    Report {
        verdict: if findings.is_empty() { Verdict::Stable } else { Verdict::Growing },
        complete: true,
        epochs: Epochs { source: EpochSource::Api, count: 10, seconds: 2.0, ..Epochs::default() },
        judged: Some(Judged::default()),
        peak: Some(Snapshot::default()),
        growth: Growth { bytes_per_epoch, error_bytes, ..Growth::default() },
        threshold_bytes_per_epoch: 50,
        processes: vec![Process::default()],
        findings: findings.iter().map(finding).collect(),
        ..Report::default()
    }
}

fn with_size(mut report: Report, level_mib: i64, peak_mib: i64) -> Report {
    report.judged.as_mut().unwrap().end_bytes = level_mib * MIB;
    report.peak.as_mut().unwrap().bytes = peak_mib * MIB;
    report
}

fn with_work(mut report: Report, unit: &str, per_epoch: f64) -> Report {
    report.epochs.source = EpochSource::Time;
    Report { work: Some(Work { unit: unit.into(), count: 10 * per_epoch as u64, per_epoch }), ..report }
}

fn under_limit(report: &Report, limit: &str) -> Outcome {
    check_growth_limit(report, &limit.parse().unwrap()).outcome
}

fn under_baseline(report: &Report, baseline: &Report, tolerance: &str) -> Outcome {
    worst_outcome(&check_baseline(report, baseline, &tolerance.parse().unwrap()))
}

#[test]
fn an_error_bar_astride_the_limit_decides_nothing() {
    let report = report_of(&[("f", 1000, 100)]);
    let outcomes = ["899", "900", "1099", "1100"].map(|limit| under_limit(&report, limit));
    assert_eq!(outcomes, [Fail, UNSURE, UNSURE, Pass]);
    assert_eq!(["26999/min", "33000/minutes"].map(|limit| under_limit(&report, limit)), [Fail, Pass]);
}

#[test]
fn a_limit_below_the_sampling_noise_cannot_pass() {
    let reconciliation = Some(Reconciliation { error_bytes: 500, ..Reconciliation::default() });
    let report = Report { reconciliation, ..report_of(&[]) };
    let outcomes = ["499", "heap=499", "500", "pinned=0"].map(|limit| under_limit(&report, limit));
    assert_eq!(outcomes, [UNSURE, UNSURE, Pass, Pass]);
}

#[test]
fn an_inconclusive_report_passes_no_limit_on_growth_but_has_a_peak() {
    let report = Report { verdict: Verdict::Inconclusive, ..with_size(report_of(&[]), 1, 2) };
    assert_eq!(under_limit(&report, "1G"), CannotTell(Uncertainty::Inconclusive));
    assert_eq!([1 << 20, 2 << 20].map(|limit| check_peak_limit(&report, limit).outcome), [Fail, Pass]);
}

#[test]
fn a_limit_is_checked_only_in_a_unit_that_the_job_has() {
    let report = with_work(report_of(&[("f", 1000, 0)]), "query", 10.0);
    let outcomes = ["99/query", "100/Queries", "400/s", "pinned=0"].map(|limit| under_limit(&report, limit));
    assert_eq!(outcomes, [Fail, Pass, Fail, Pass]);
    assert_eq!(under_limit(&report, "2000"), CannotTell(Uncertainty::NoEpochs));
    assert_eq!(under_baseline(&report, &report, "1k"), CannotTell(Uncertainty::NoEpochs));
    assert_eq!(under_limit(&report, "1M/step"), CannotTell(Uncertainty::UnitNotCounted));
    assert_eq!(under_limit(&with_work(report.clone(), "day", 10.0), "100/day"), Pass);
    assert_eq!(under_limit(&with_work(report, "step", 0.0), "1M/step"), CannotTell(Uncertainty::NoWork));
}

#[test]
fn lost_events_neither_pass_nor_fail() {
    let notices = vec![Notice { kind: NoticeKind::LostEvents, ..Notice::default() }];
    let report = Report { notices, complete: false, ..report_of(&[("f", 1000, 0)]) };
    for outcome in [under_limit(&report, "1"), under_limit(&report, "1M"), check_verdict(&report).outcome] {
        assert_eq!(outcome, CannotTell(Uncertainty::LostEvents));
    }
}

#[test]
fn a_job_that_was_killed_while_rising_passes_no_rule() {
    for (rising, wanted) in [(true, CannotTell(Uncertainty::Killed)), (false, Pass)] {
        let report = Report { killed: Some(Killed { signal: 9, process: 0, rising }), ..report_of(&[]) };
        let outcomes = [
            check_verdict(&report).outcome,
            under_limit(&report, "1G"),
            check_peak_limit(&report, 1 << 30).outcome,
            under_baseline(&report, &report, "20%"),
        ];
        assert_eq!(outcomes, [wanted; 4]);
    }
}

#[test]
fn a_baseline_covers_each_finding_by_itself() {
    let baseline = report_of(&[("f", 1000, 0), ("g", 5000, 0)]);
    let outcome = |now: &[_]| under_baseline(&report_of(now), &baseline, "20%");
    assert_eq!(outcome(&[("f", 1200, 0), ("g", 5000, 900), ("minor", 50, 0)]), Pass);
    assert_eq!(outcome(&[("f", 1300, 0)]), Fail);
    assert_eq!(outcome(&[("new", 100, 0)]), Fail);
    assert_eq!(outcome(&[("f", 2000, 900), ("g", 6000, 0)]), UNSURE);
}

#[test]
fn the_allowance_is_the_measured_noise_at_any_size() {
    for size in [10, 100_000] {
        let fragmented = |bytes_per_epoch| {
            let mut report = with_size(report_of(&[("", bytes_per_epoch, 0)]), size, size);
            (report.findings[0].cause, report.findings[0].noise_bytes) = (Cause::Fragmentation, 3000);
            report
        };
        let mut baseline = with_size(report_of(&[]), size, size);
        baseline.judged.as_mut().unwrap().noise_bytes = 4000;
        baseline.reconciliation = Some(Reconciliation { fragmentation: 1000, ..Reconciliation::default() });
        let outcomes = [6200, 6300].map(|bytes| under_baseline(&fragmented(bytes), &baseline, "20%"));
        assert_eq!(outcomes, [Pass, Fail]);
    }
}

#[test]
fn many_findings_that_each_rise_within_their_noise_fail_together() {
    let names: Vec<String> = (0..100).map(|number| format!("f{number}")).collect();
    let all_at = |bytes| {
        let mut report = report_of(&names.iter().map(|name| (&name[..], bytes, 0)).collect::<Vec<_>>());
        report.findings.iter_mut().for_each(|finding| finding.noise_bytes = 500);
        report
    };
    assert_eq!([1200, 1600].map(|bytes| under_baseline(&all_at(bytes), &all_at(1000), "20%")), [Pass, Fail]);
}

#[test]
fn runs_are_compared_per_unit_of_work_or_else_per_second() {
    let timed = |seconds, bytes| {
        let epochs = Epochs { source: EpochSource::Time, seconds, ..Epochs::default() };
        Report { epochs, ..report_of(&[("f", bytes, 0)]) }
    };
    let outcome = |now| under_baseline(&now, &timed(1.0, 1000), "0");
    assert_eq!([timed(4.0, 4000), timed(0.5, 1000)].map(outcome), [Pass, Fail]);

    let baseline = with_work(timed(1.0, 1000), "step", 10.0);
    let outcome = |unit| under_baseline(&with_work(timed(1.0, 4000), unit, 40.0), &baseline, "0");
    assert_eq!(["step", "request"].map(outcome), [Pass, Fail]);
}

#[test]
fn a_baseline_bounds_peak_and_level_but_not_the_length_of_the_run() {
    let sized = |level, peak| with_size(report_of(&[("f", 10 * MIB, 0)]), level, peak);
    let outcome = |now: &Report| under_baseline(now, &sized(163, 200), "20%");
    assert_eq!(
        [sized(180, 230), sized(163, 813), sized(250, 250)].each_ref().map(outcome),
        [Pass, Fail, Fail]
    );
    let mut longer = sized(1063, 1100);
    assert_eq!(outcome(&longer), Fail);
    longer.epochs.count = 100;
    assert_eq!(outcome(&longer), Pass);
}

#[test]
fn a_baseline_of_the_first_release_is_compared_like_with_like() {
    let with_history = |report, mib: &[i64]| {
        let history =
            mib.iter().map(|mib| HistoryPoint { live: mib * MIB, ..HistoryPoint::default() }).collect();
        Report { history, ..report }
    };
    let mut baseline = with_history(report_of(&[("f", 1000, 0), ("", 2000, 0)]), &[60, 60, 60]);
    (baseline.peak, baseline.findings[1].blame) = (None, None);
    let lines = [("f", 1000, 0), ("g", 1000, 0), ("h", 1000, 0), ("spike", 9000, 0)];
    let mut same = with_size(report_of(&lines), 0, 800);
    same.findings[3].measure = Measure::Peak;
    let outcome = |report: &Report, mib| under_baseline(&with_history(report.clone(), mib), &baseline, "20%");
    assert_eq!([outcome(&same, &[60, 800, 60]), outcome(&same, &[60, 800, 800])], [Pass, Fail]);
    let one_more = report_of(&[("f", 1000, 0), ("g", 1000, 0), ("h", 1000, 0), ("i", 1000, 0)]);
    assert_eq!(outcome(&one_more, &[60]), Fail);

    let risen = |rise_bytes| {
        let mut report = report_of(&[("f", 1000, 0)]);
        report.findings[0].rise_bytes = rise_bytes;
        report
    };
    let called_settled = Report { peak: None, settled: risen(9000).findings, ..report_of(&[]) };
    assert_eq!([9000, 20_000].map(|rise| under_baseline(&risen(rise), &called_settled, "20%")), [Pass, Fail]);
}

#[test]
fn a_finding_is_fixed_only_where_the_later_run_would_have_shown_it() {
    let mut before = report_of(&[("f", 1000, 0)]);
    before.timeline = (1..=10).map(|epoch| Row { epoch, ..Row::default() }).collect();
    before.findings[0].curve = vec![0, 0, 0, 0, 0, 0, 1000, 2000, 3000, 4000];
    let after_change = |change: fn(&mut Report)| {
        let mut after = report_of(&[]);
        change(&mut after);
        let comparison = Comparison::new(&before, &after);
        (comparison.changes[0].status, comparison.job_change())
    };
    assert_eq!(after_change(|_| {}), (ChangeStatus::Fixed, JobChange::Fixed));
    let weaker: [fn(&mut Report); 4] = [
        |after| after.verdict = Verdict::Inconclusive,
        |after| after.epochs.count = 7,
        |after| after.judged.as_mut().unwrap().noise_bytes = 1000,
        |after| after.killed = Some(Killed { rising: true, ..Killed::default() }),
    ];
    assert_eq!(weaker.map(after_change), [(ChangeStatus::Unknown, JobChange::Unknown); 4]);
}

#[test]
fn a_baseline_that_ended_in_a_trough_has_the_level_of_its_tooth() {
    let mut baseline = with_size(report_of(&[]), 300, 560);
    baseline.timeline = [300, 550, 300].map(|level| Row { live: level * MIB, ..Row::default() }).to_vec();
    let results = check_baseline(&with_size(report_of(&[]), 550, 560), &baseline, &Default::default());
    assert_eq!(worst_outcome(&results), Pass);
}

#[test]
fn growth_without_a_line_is_compared_by_its_total() {
    let mut thin = report_of(&[("", 1000, 0)]);
    thin.findings[0] = Finding { cause: Cause::Unattributed, thin_sample: true, ..thin.findings[0].clone() };
    let (same, faster) = (report_of(&[("f", 1200, 300)]), report_of(&[("f", 2000, 300)]));
    let too_thin = CannotTell(Uncertainty::ThinSample);
    assert_eq!([under_baseline(&same, &thin, "0%"), under_baseline(&thin, &same, "0%")], [too_thin; 2]);
    assert_eq!(
        [under_baseline(&faster, &thin, "0%"), under_baseline(&thin, &report_of(&[]), "0%")],
        [Fail; 2]
    );
    assert!(
        Comparison::new(&same, &thin).changes.iter().all(|change| change.status == ChangeStatus::Unknown)
    );
}

#[test]
fn a_new_line_of_a_few_samples_may_have_been_behind_the_baselines_growth() {
    let with_new_line = |error| report_of(&[("f", 90_000, 0), ("g", 1000, error)]);
    let sampled = report_of(&[("f", 90_000, 0)]);
    assert_eq!(under_baseline(&with_new_line(500), &sampled, "0%"), CannotTell(Uncertainty::ThinSample));
    assert_eq!(under_baseline(&with_new_line(100), &sampled, "0%"), Fail);
    assert_eq!(under_baseline(&with_new_line(500), &Report { exact: true, ..sampled }, "0%"), Fail);
}
