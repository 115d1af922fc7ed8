//! Workers, ranks and several traces.

use leakscan_analysis::{EpochSource as Source, NoticeKind, Options, ProcessEnd, Report, Verdict, analyze};
use leakscan_trace::{Ending, EpochSource, ExitStatus, Origin, ProcessImage, Trace, Untraced};

use crate::recording::*;

fn ranks(report: &Report) -> Vec<(i64, bool)> {
    report.ranks.iter().map(|rank| (rank.bytes_per_epoch, rank.stands_out)).collect()
}

#[test]
fn one_line_in_many_workers_is_one_finding_and_their_markers_add_no_epochs() {
    let mut job = Recording::new();
    let workers = [(); 4].map(|()| (job.child(None), job.site(&["data.py:5"])));
    job.epochs(10, |job, _| {
        for (worker, site) in workers {
            job.mark(worker, EpochSource::Api);
            job.change(worker, site, MIB);
            job.mark(worker, EpochSource::Api);
        }
    });
    let report = job.report();
    assert_eq!(report.epochs.count, 10);
    assert_eq!(summary(&report.findings), [("data.py:5 in f", 4 * MIB)]);
    assert_eq!((report.findings[0].stacks.len(), &report.findings[0].processes[..]), (1, &[1, 2, 3, 4][..]));
}

#[test]
fn what_dies_with_a_worker_in_each_epoch_is_not_growth() {
    let mut job = Recording::new();
    let (site, mut worker) = (job.site(&["data.py:5"]), job.child(None));
    job.epochs(10, |job, _| {
        job.exit(worker, ExitStatus::Code(0));
        worker = job.child(None);
        job.change(worker, site, 50 * MIB);
    });
    let report = job.report();
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Stable, 0));
}

#[test]
fn each_rank_is_measured_at_its_own_markers() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    let all = [0, 1, 2].map(|rank| job.child(Some(rank)));
    for (rank, bytes) in all.into_iter().zip([MIB, 5 * MIB, MIB]) {
        for _ in 0..10 {
            job.mark(rank, EpochSource::Output);
            job.mark(ROOT, EpochSource::Output);
            job.change(rank, site, bytes);
        }
        job.exit(rank, ExitStatus::Code(0));
    }
    let report = job.report();
    assert_eq!((report.epochs.count, report.growth.bytes_per_epoch), (10, 7 * MIB));
    assert_eq!(ranks(&report), [(MIB, false), (5 * MIB, true), (MIB, false)]);
}

fn node(host: &str, epochs: i64, bytes: i64) -> Trace {
    let mut job = Recording::new();
    job.trace.run.host = host.into();
    let site = job.site(&["train.py:5"]);
    job.epochs(epochs, |job, _| job.change(ROOT, site, bytes));
    job.finish()
}

#[test]
fn traces_are_summed_over_the_epochs_that_they_share() {
    let mut traces = [node("a", 12, MIB), node("b", 11, 9 * MIB), node("c", 1, 0)];
    for _ in 0..3 {
        let report = analyze(&traces, &Options::default()).unwrap();
        assert_eq!(summary(&report.findings), [("train.py:5 in f", 10 * MIB)]);
        assert_eq!((report.epochs.count, report.timeline.len()), (12, 11));
        assert_eq!((report.limit.unwrap().bytes, &report.forecast.unwrap().host[..]), (3 << 30, "b"));
        traces.rotate_left(1);
    }
}

#[test]
fn a_trace_that_ends_early_does_not_hide_what_the_others_do_later() {
    for (ending, verdict) in [(Ending::Running, Verdict::Growing), (Ending::Closed, Verdict::Inconclusive)] {
        let mut late = Recording::new();
        let site = late.site(&["train.py:5"]);
        late.epochs(100, |job, epoch| job.change(ROOT, site, if epoch > 65 { MIB } else { 0 }));
        let late = if ending == Ending::Closed { late.finish() } else { Trace { ending, ..late.trace } };
        assert_eq!(analyze(&[node("a", 60, 0), late], &Options::default()).unwrap().verdict, verdict);
    }
}

#[test]
fn a_rank_that_prints_no_epochs_is_matched_by_time() {
    let mut silent = Recording::new();
    let site = silent.site(&["train.py:6"]);
    for _ in 0..400 {
        silent.change(ROOT, site, 100 * KIB);
        silent.tick(50);
    }
    let report = analyze(&[silent.finish(), node("a", 20, 0)], &Options::default()).unwrap();
    assert_eq!(report.epochs.source, Source::Api);
    assert!((report.growth.bytes_per_epoch - 2000 * KIB).abs() < 100 * KIB, "{:?}", report.growth);
}

#[test]
fn exec_keeps_one_process_and_an_untraced_one_is_named() {
    let mut job = Recording::new();
    let shell = job.child(None);
    job.exit(shell, ExitStatus::Replaced);
    let command = vec!["/bin/helper".into()];
    let untraced = Some(Untraced::Static);
    let helper = job.process(ProcessImage {
        origin: Origin::Exec(shell),
        command,
        untraced,
        ..ProcessImage::default()
    });
    job.epochs(10, |job, _| job.charge(helper).unattributed += MIB);
    job.exit(helper, ExitStatus::Signal(9));
    let report = job.report();

    let listed: Vec<_> = report.processes.iter().map(|process| (process.parent, process.exit)).collect();
    assert_eq!(listed, [(None, Some(ProcessEnd::Code(0))), (Some(0), Some(ProcessEnd::Signal(9)))]);
    assert_eq!(report.notices[0].kind, NoticeKind::Untraced);
    assert!(report.notices[0].text.starts_with("helper (pid 102)"));
    assert!(report.findings[0].advice[0].contains("could not be traced"));
}
