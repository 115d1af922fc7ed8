//! The choice of epochs, and runs without enough of them.

use leakscan_analysis::{EpochSource as Source, Options, Report, Verdict, analyze};
use leakscan_trace::{EpochSource, ExitStatus, MemoryKind, Notice, NoticeKind, Record};

use crate::recording::*;

fn epochs(report: &Report) -> (Source, u64) {
    (report.epochs.source, report.epochs.count)
}

/// Ten turns, each printed once and holding that many Keras epochs.
fn printed_around_fits(fits: usize) -> Recording {
    let mut job = Recording::new();
    for _ in 0..10 {
        job.mark(ROOT, EpochSource::Output);
        (0..fits).for_each(|_| job.mark(ROOT, EpochSource::Keras));
    }
    job
}

#[test]
fn a_hook_beats_printed_lines_unless_each_of_those_holds_several_of_its_epochs() {
    assert_eq!(epochs(&printed_around_fits(1).report()), (Source::Keras, 10));
    assert_eq!(epochs(&printed_around_fits(3).report()), (Source::Output, 10));
    let keras = Options { epochs: Some(Source::Keras), ..Options::default() };
    assert_eq!(epochs(&printed_around_fits(3).report_with(keras)), (Source::Keras, 30));
}

#[test]
fn asking_for_a_source_that_was_not_recorded_names_those_that_were() {
    let options = Options { epochs: Some(Source::Torch), ..Options::default() };
    let error = analyze(&[printed_around_fits(1).finish()], &options).unwrap_err();
    assert!(error.to_string().ends_with("keras, output, time"), "{error}");
}

#[test]
fn thinned_markers_keep_their_count_and_rate() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(900, |job, epoch| {
        job.skip_markers(ROOT, EpochSource::Api, epoch as u64 - 1);
        job.change(ROOT, site, 100 * epoch);
    });
    let report = job.report();
    assert_eq!(epochs(&report), (Source::Api, 1 + 899 * 900 / 2));
    assert_eq!(summary(&report.findings), [("train.py:5 in f", 100)]);
    assert!(report.timeline.len() <= 260);
}

#[test]
fn the_warm_up_is_found_or_given() {
    let judged = |warmup| {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(12, |job, epoch| job.change(ROOT, site, if epoch <= 3 { 20 * MIB } else { 0 }));
        job.report_with(Options { warmup, ..Options::default() }).judged.map(|judged| judged.first_epoch)
    };
    assert_eq!([None, Some(0), Some(8), Some(9)].map(judged), [Some(4), Some(1), Some(9), None]);
}

/// Imports for so many slices of 50 ms, and then a loop that keeps so much in each of 60.
fn unmarked(importing: usize, kept: i64) -> Recording {
    let mut job = Recording::new();
    let import = job.site(&["train.py:2", "<frozen importlib._bootstrap>:1176"]);
    let site = job.site(&["train.py:5"]);
    for slice in 0..importing + 60 {
        if slice < importing {
            job.change(ROOT, import, 2 * MIB)
        } else {
            job.change(ROOT, site, kept)
        }
        job.tick(50);
    }
    job
}

#[test]
fn a_killed_job_without_markers_is_judged_on_time_windows() {
    let mut job = unmarked(10, MIB);
    job.exit(ROOT, ExitStatus::Signal(9));
    let report = analyze(&[job.trace], &Options::default()).unwrap();
    assert_eq!(
        (report.verdict, report.epochs.source, report.complete),
        (Verdict::Growing, Source::Time, false)
    );
    assert_eq!(summary(&report.findings), [("train.py:5 in f", 2 * MIB)]);
    assert_eq!(report.growth.bytes_per_hour, 3600 * 20 * MIB);
}

#[test]
fn imports_are_not_growth_however_much_of_the_run_they_take() {
    for importing in [10, 60, 600] {
        assert_eq!(unmarked(importing, 0).report().verdict, Verdict::Stable);
    }
}

#[test]
fn what_is_freed_on_the_way_out_still_counts() {
    let mut job = unmarked(10, MIB);
    for _ in 0..6 {
        job.change(ROOT, leakscan_trace::SiteId(2), -10 * MIB);
        job.tick(50);
    }
    job.teardown(ROOT);
    assert_eq!(summary(&job.report().findings), [("train.py:5 in f", 2 * MIB)]);
}

#[test]
fn time_windows_stand_in_for_too_few_epochs_and_for_epochs_that_end_early() {
    for count in [1, 8] {
        let mut job = Recording::new();
        (0..count).for_each(|_| job.mark(ROOT, EpochSource::Keras));
        let site = job.site(&["train.py:5"]);
        for _ in 0..100 {
            job.change(ROOT, site, MIB);
            job.tick(50);
        }
        let report = job.report();
        assert_eq!((report.verdict, report.epochs.source), (Verdict::Growing, Source::Time));
        assert_eq!(report.epochs.recorded[0].count, count);
    }
}

#[test]
fn a_short_run_lists_survivors_at_pythons_teardown_or_a_native_programs_end() {
    for (frame, surviving) in [("train.py:5", 3 * KIB), ("/src/app!main", KIB)] {
        let mut job = Recording::default();
        job.process(Default::default());
        let site = job.site_of(MemoryKind::Heap, &[frame]);
        job.change(ROOT, site, 3 * KIB);
        job.teardown(ROOT);
        job.change(ROOT, site, -2 * KIB);
        let report = job.report();
        assert_eq!(report.verdict, Verdict::Inconclusive);
        assert!(report.reason.unwrap().contains("too short"));
        assert_eq!(report.survivors.unwrap().iter().map(|s| s.bytes).collect::<Vec<_>>(), [surviving]);
    }
}

#[test]
fn an_uneven_rise_over_few_epochs_is_not_called_stable() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(5, |job, epoch| job.change(ROOT, site, [1, 9, 2, 3, 1][epoch as usize - 1] * MIB));
    assert_ne!(job.report().verdict, Verdict::Stable);
}

#[test]
fn four_epochs_are_judged_whole_and_three_are_too_few() {
    let verdict = |count, first_epoch: i64, later: i64| {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(count, |job, epoch| {
            job.change(ROOT, site, if epoch == 1 { first_epoch } else { later } * MIB)
        });
        let report = job.report();
        (report.verdict, report.growth.bytes_per_epoch / MIB)
    };
    assert_eq!(verdict(5, 50, 2), (Verdict::Growing, 2));
    assert_eq!(verdict(4, 2, 2), (Verdict::Growing, 2));
    assert_eq!(verdict(4, 50, 0), (Verdict::Stable, 0));
    assert_eq!(verdict(4, 50, 2), (Verdict::Inconclusive, 0));
    assert_eq!(verdict(3, 2, 2), (Verdict::Inconclusive, 0));
}

#[test]
fn after_lost_events_only_the_kernel_can_confirm_a_leak() {
    for (charged, verdict) in [(true, Verdict::Growing), (false, Verdict::Inconclusive)] {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.epochs(10, |job, _| {
            job.change(ROOT, site, MIB);
            job.charge(ROOT).freed_resident -= if charged { 0 } else { MIB };
        });
        job.trace.add(Record::Notice(Notice {
            process: None,
            kind: NoticeKind::LostEvents,
            text: "Lost.".into(),
        }));
        let report = job.report();
        assert_eq!((report.verdict, report.complete), (verdict, false));
    }
}
