//! What stands in the way of `stable`, and the job's peak and last moment.

use leakscan_analysis::{Measure, Options, Report, RunPoint, Snapshot, Verdict, analyze};
use leakscan_trace::{EpochSource, ExitStatus, Notice, NoticeKind, Record, SiteId};

use crate::recording::*;

fn held(snapshot: &Option<Snapshot>) -> Vec<(&str, i64)> {
    snapshot
        .iter()
        .flat_map(|snapshot| &snapshot.lines)
        .map(|line| (line.title.as_str(), line.bytes / MIB))
        .collect()
}

fn killed(mut job: Recording) -> Report {
    job.exit(ROOT, ExitStatus::Signal(9));
    job.trace.add(Record::End);
    analyze(&[job.trace], &Options::default()).unwrap()
}

#[test]
fn a_growing_peak_is_a_finding_and_a_level_one_is_only_shown() {
    let with_peaks = |size: fn(i64) -> i64| {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(10, |job, epoch| job.spike(site, size(epoch) * MIB));
        job.report()
    };
    let report = with_peaks(|epoch| 20 * epoch);
    assert_eq!((report.verdict, report.findings[0].measure), (Verdict::Growing, Measure::Peak));
    assert_eq!(summary(&report.findings), [("train.py:5 in f", 20 * MIB)]);
    // 280 MiB at the peak of epoch 9, and 744 to go.
    assert_eq!(report.forecast.unwrap().epoch, 47);

    let report = with_peaks(|epoch| if epoch == 4 { 300 } else { 200 });
    assert_eq!((report.verdict, held(&report.peak)), (Verdict::Stable, vec![("train.py:5 in f", 300)]));
    assert_eq!(
        report.peak.map(|peak| (peak.bytes, peak.floor_bytes, peak.epoch)),
        Some((400 * MIB, 100 * MIB, Some(4)))
    );
    assert_eq!(held(&report.end), [("train.py:1 in f", 100)]);
}

#[test]
fn a_killed_job_is_stable_only_if_it_died_at_its_usual_level() {
    for (surge, verdict) in [(50, Verdict::Stable), (400, Verdict::Inconclusive)] {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(10, |job, _| job.spike(site, 50 * MIB));
        job.change(ROOT, site, surge * MIB);
        let report = killed(job);
        assert_eq!((report.verdict, report.killed.unwrap().rising), (verdict, verdict != Verdict::Stable));
        assert!(held(&report.end).contains(&("train.py:5 in f", surge)));
    }
}

#[test]
fn a_job_that_ran_out_of_memory_is_not_stable() {
    let mut job = Recording::new();
    job.epochs(10, |_, _| {});
    job.trace.add(Record::Notice(Notice {
        process: None,
        kind: NoticeKind::OutOfMemory,
        text: "Killed.".into(),
    }));
    assert_eq!(killed(job).verdict, Verdict::Inconclusive);
}

#[test]
fn a_rise_after_the_last_marker_counts_unless_it_is_left_out() {
    let verdict = |to| {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(10, |job, epoch| job.change(ROOT, site, if epoch == 10 { 100 * MIB } else { 0 }));
        job.report_with(Options { to, ..Options::default() }).verdict
    };
    assert_eq!([None, Some(RunPoint::Epoch(9))].map(verdict), [Verdict::Inconclusive, Verdict::Stable]);
}

#[test]
fn a_part_of_the_run_is_judged_alone() {
    let part = |from, to| {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(30, |job, epoch| job.change(ROOT, site, if epoch <= 10 { MIB } else { 0 }));
        let report = analyze(&[job.finish()], &Options { from, to, ..Options::default() })?;
        Ok((report.growth.bytes_per_epoch / MIB, report.timeline.len(), report.end.unwrap().bytes / MIB))
    };
    let (epoch, seconds) = (|at| Some(RunPoint::Epoch(at)), |at| Some(RunPoint::Seconds(at)));
    assert_eq!(part(None, None), Ok((0, 30, 110)));
    assert_eq!(part(epoch(3), epoch(8)), Ok((1, 7, 108)));
    assert_eq!(part(seconds(1.5), seconds(8.5)), Ok((1, 7, 108)));
    assert_eq!(part(epoch(11), epoch(99)), Ok((0, 20, 110)));
    for (from, to) in [(epoch(31), None), (seconds(99.0), None), (epoch(9), epoch(3))] {
        assert!(matches!(
            part(from, to),
            Err(leakscan_analysis::AnalysisError::EmptyRange { epochs: 30, .. })
        ));
    }
}

/// With no markers, a line keeps 1 MiB in each of 60 slices. For so many more, the given line works, or none.
fn rise_and_then(slices: usize, later: Option<&str>, marked: bool) -> Report {
    let mut job = Recording::new();
    let (kept, beside) = (job.site(&["train.py:5"]), job.site(&["train.py:6"]));
    if marked {
        job.mark(ROOT, EpochSource::Transformers);
    }
    for _ in 0..60 {
        job.change(ROOT, kept, MIB);
        job.work_for(50, beside);
    }
    let later = later.map(|line| job.site(&[line]));
    for _ in 0..slices {
        match later {
            Some(site) => job.work_for(50, site),
            None => job.tick(5000),
        }
    }
    job.report()
}

#[test]
fn idle_time_is_no_evidence() {
    for slices in [1, 20, 2000] {
        let report = rise_and_then(slices, None, false);
        assert_eq!((report.verdict, report.growth.bytes_per_hour), (Verdict::Growing, 3600 * 20 * MIB));
    }
}

#[test]
fn a_rise_has_levelled_off_only_if_its_loop_goes_on() {
    let verdict = |slices, line, marked| rise_and_then(slices, Some(line), marked).verdict;
    assert_eq!(verdict(40, "train.py:6", false), Verdict::Stable);
    for slices in 1..28 {
        assert_eq!(verdict(slices, "evaluate.py:9", false), Verdict::Growing, "{slices}");
    }
    assert_eq!(verdict(60, "evaluate.py:9", false), Verdict::Inconclusive);
    // Before long work it is the loading of data, unless the work had begun.
    assert_eq!(verdict(200, "evaluate.py:9", false), Verdict::Stable);
    assert_eq!(verdict(200, "evaluate.py:9", true), Verdict::Growing);
}

#[test]
fn a_launcher_that_outlives_its_worker_does_not_get_the_teardown_judged() {
    let mut job = Recording::new();
    job.tick(50);
    let (worker, site) = (job.child(Some(0)), job.site(&["train.py:5"]));
    for _ in 0..60 {
        job.change(worker, site, 2 * MIB);
        job.tick(50);
    }
    job.teardown(worker);
    job.change(worker, site, -120 * MIB);
    job.exit(worker, ExitStatus::Code(0));
    for _ in 0..60 {
        job.change(ROOT, SiteId(0), -KIB);
        job.tick(50);
    }
    let report = job.report();
    assert_eq!(
        (report.verdict, report.killed, held(&report.end)[0]),
        (Verdict::Growing, None, ("train.py:5 in f", 120))
    );
}

#[test]
fn the_death_of_the_worker_is_the_jobs_but_a_pool_may_end_its_own() {
    for (size, signal, root_code, is_killed) in
        [(500, 9, 1, true), (500, 9, 0, true), (1, 15, 0, false), (1, 15, 1, false)]
    {
        let mut job = Recording::new();
        let (child, site) = (job.child(None), job.site(&["train.py:5"]));
        job.epochs(10, |job, _| job.change(child, site, size * MIB / 10));
        job.exit(child, ExitStatus::Signal(signal));
        job.exit(ROOT, ExitStatus::Code(root_code));
        let report = analyze(&[job.trace], &Options::default()).unwrap();
        assert_eq!(
            report.killed.map(|killed| killed.process),
            is_killed.then_some(1),
            "{size} {signal} {root_code}"
        );
    }
}

#[test]
fn work_is_the_clock_and_is_summed_unless_ranks_do_it_together() {
    for (is_collective, count, bytes_per_unit) in [(false, 1200, 64.0), (true, 600, 128.0)] {
        let mut job = Recording::new();
        let (workers, site) = ([0, 1].map(|_| job.child(None)), job.site(&["serve.py:5"]));
        job.tick(50);
        for burst in 1..=60 {
            for worker in workers {
                job.change(worker, site, 10 * 64 * KIB);
                job.count_work(worker, 10 * burst, is_collective);
            }
            job.tick(if burst % 7 == 0 { 9000 } else { 50 });
        }
        (0..50).for_each(|_| job.tick(1000));
        let report = job.report();
        assert_eq!((report.verdict, report.work.unwrap().count), (Verdict::Growing, count));
        assert_eq!(report.findings[0].bytes_per_unit, Some(bytes_per_unit * KIB as f64));
        let left = (1024.0 - 175.0) * 1024.0 / bytes_per_unit;
        assert!((report.forecast.unwrap().work.unwrap() as f64 - count as f64 - left).abs() < 2.0);
    }
}

#[test]
fn every_growing_line_is_a_finding() {
    let mut job = Recording::new();
    let sites: Vec<_> = (0..500).map(|line| job.site(&[&format!("train.py:{}", 10 + line)])).collect();
    job.epochs(10, |job, _| sites.iter().for_each(|&site| job.change(ROOT, site, KIB)));
    let report = job.report();
    assert_eq!(
        (report.verdict, report.findings.len(), report.growth.bytes_per_epoch),
        (Verdict::Growing, 500, 500 * KIB)
    );
}

#[test]
fn what_is_minor_in_each_rank_is_minor_in_the_job() {
    let verdict = |of_first_rank| {
        let mut job = Recording::new();
        let (ranks, site) =
            ([0, 1, 2, 3, 4, 5, 6, 7].map(|rank| job.child(Some(rank))), job.site(&["train.py:5"]));
        job.epochs(10, |job, _| {
            ranks.iter().for_each(|&rank| job.change(rank, site, 20 * KIB));
            job.change(ranks[0], site, of_first_rank);
        });
        job.report().verdict
    };
    assert_eq!([0, 200 * KIB].map(verdict), [Verdict::Stable, Verdict::Growing]);
}

#[test]
fn a_marker_for_each_request_in_two_workers_does_not_double_the_rate() {
    let mut job = Recording::new();
    let (workers, site) = ([0, 1].map(|_| job.child(None)), job.site(&["serve.py:5"]));
    for (count, worker) in (1..=30).flat_map(|count| workers.map(|worker| (count, worker))) {
        job.change(worker, site, 64 * KIB);
        job.count_work(worker, count, false);
        job.mark(worker, EpochSource::Api);
    }
    let growth = job.report().growth;
    assert_eq!((growth.bytes_per_epoch, growth.bytes_per_unit), (64 * KIB, Some(65_536.0)));
}

#[test]
fn a_leak_that_replacing_workers_keeps_in_bounds_is_named() {
    let mut job = Recording::new();
    let site = job.site(&["serve.py:5"]);
    for _ in 0..6 {
        let worker = job.child(None);
        for count in 1..=10 {
            job.change(worker, site, 10 * 48 * KIB);
            job.count_work(worker, 10 * count, false);
            job.tick(50);
        }
        job.exit(worker, ExitStatus::Code(0));
    }
    let report = job.report();
    assert_eq!((report.verdict, report.work.unwrap().count), (Verdict::Stable, 600));
    assert!(
        report.notices[0].text.contains("5 times")
            && report.notices[0].text.contains("serve.py:5 in f kept about 48.0 KiB per request")
    );
}

#[test]
fn an_undecided_rise_is_named_by_its_line_and_is_not_called_settled() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(28, |job, epoch| job.change(ROOT, site, if epoch % 10 == 0 { 100 * MIB } else { 0 }));
    let report = job.report();
    assert!(
        report.reason.unwrap().starts_with("Memory rose by 200 MiB in epochs 10 to 20, at train.py:5 in f,")
    );
    assert_eq!(report.settled, []);
}
