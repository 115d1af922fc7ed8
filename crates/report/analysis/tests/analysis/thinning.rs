//! A running job's thinned trace must give the answers of the whole one, and stop growing.

use leakscan_analysis::{Options, Report, RunPoint, ThinnedTrace, Verdict, analyze};
use leakscan_trace::*;

use crate::recording::{KIB, MIB, ROOT, Recording};

/// Each is a little over four minutes, so these are three days.
const TURNS: i64 = 1000;
const SLICE_MS: u64 = 120_000;
const SLICES_BETWEEN_THINNINGS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Clock {
    Epochs,
    Requests,
    Time,
}

/// What a job holds at the end of a turn, and how far it spikes above that within the turn.
type Plan = fn(i64) -> (i64, i64);

/// Each turn has temporaries of a random size, and a worker that does the work and ends.
fn record(clock: Clock, turns: i64, plan: Plan) -> Trace {
    let (mut job, mut random) = (Recording::new(), fastrand::Rng::with_seed(7));
    let [kept, temporary, spike] = ["train.py:5", "train.py:6", "train.py:7"].map(|line| job.site(&[line]));
    let mut held = 0;
    for turn in 0..turns {
        if clock == Clock::Epochs {
            job.mark(ROOT, EpochSource::Api);
        }
        let ((level, above), batch, worker) = (plan(turn), random.i64(MIB..8 * MIB), job.child(None));
        job.change(worker, temporary, MIB);
        job.change(ROOT, temporary, batch);
        job.work_for(SLICE_MS, temporary);
        job.spike(spike, above + random.i64(0..MIB));
        job.exit(worker, ExitStatus::Code(0));
        job.change(ROOT, temporary, -batch);
        job.change(ROOT, kept, level - held);
        held = level;
        if clock == Clock::Requests {
            job.count_work(worker, 100, false);
        }
        job.work_for(SLICE_MS, temporary);
    }
    Trace { ending: Ending::Running, ..job.trace }
}

/// Takes the records in a collector's order, and thins as a watch does.
fn follow(whole: &Trace, options: &Options) -> Trace {
    fn at<T: Clone>(records: &[(usize, T)], slice: usize) -> impl Iterator<Item = T> {
        let from = records.partition_point(|record| record.0 < slice);
        records[from..].iter().take_while(move |record| record.0 == slice).map(|record| record.1.clone())
    }
    let Trace { run, locations, symbols, nodes, sites, .. } = whole.clone();
    let mut thinned = ThinnedTrace::default();
    thinned.trace =
        Trace { run, locations, symbols, nodes, sites, ending: Ending::Running, ..Trace::default() };
    let mut defined = 0;
    for (index, slice) in whole.slices.iter().enumerate() {
        let needed = slice.processes.iter().map(|part| part.process.index() + 1).fold(defined, usize::max);
        let records = (whole.processes[defined..needed].iter().cloned().map(Record::Process))
            .chain(at(&whole.exits, index).map(Record::Exit))
            .chain(at(&whole.peaks, index).map(Record::Peak))
            .chain(at(&whole.work, index).map(Record::WorkCount))
            .chain(at(&whole.activity, index).map(Record::Activity));
        records.chain([Record::Slice(slice.clone())]).for_each(|record| thinned.add(record));
        defined = needed;
        if index % SLICES_BETWEEN_THINNINGS == 0 {
            thinned.thin(options);
        }
    }
    thinned.thin(options);
    thinned.trace
}

/// Returns the report that both agree on.
fn assert_same_answer(name: &str, whole: Trace, options: &Options) -> Report {
    let thinned = follow(&whole, options);
    assert!(thinned.slices.len() < whole.slices.len() / 2, "{name}: {}", thinned.slices.len());
    let [wanted, found] = [whole, thinned].map(|trace| analyze(&[trace], options).unwrap());
    let facts = |report: &Report| {
        let sizes = [&report.peak, &report.end].map(|moment| moment.as_ref().unwrap().bytes);
        let line = report.findings.iter().find(|found| !found.minor).map(|found| found.title.clone());
        (report.verdict, line, sizes, report.epochs.source, report.work.as_ref().map(|work| work.count))
    };
    assert_eq!(facts(&found), facts(&wanted), "{name}: {:?}, {:?}", found.reason, wanted.reason);
    let [wanted_rate, rate] = [&wanted, &found].map(|report| report.growth.bytes_per_hour);
    assert!(
        wanted.verdict != Verdict::Growing || (rate - wanted_rate).abs() <= wanted_rate / 10,
        "{name}: {rate} for {wanted_rate}"
    );
    wanted
}

fn assert_same_answers(clock: Clock) {
    use Verdict::*;
    let plans: [(&str, Plan, Verdict); 7] = [
        ("level", |_| (0, 0), Stable),
        ("leak", |turn| (turn * 300 * KIB, 0), Growing),
        ("leak on the last day", |turn| ((turn - 850).max(0) * MIB, 0), Growing),
        ("full cache", |turn| (turn.min(200) * MIB, 0), Stable),
        ("rising peak", |turn| (0, turn * 300 * KIB), Growing),
        ("one old spike", |turn| (0, if turn == 333 { 500 * MIB } else { 0 }), Stable),
        ("sudden rise", |turn| (if turn == TURNS - 1 { 500 * MIB } else { 0 }, 0), Inconclusive),
    ];
    for (name, plan, verdict) in plans {
        let report = assert_same_answer(name, record(clock, TURNS, plan), &Options::default());
        assert_eq!(report.verdict, verdict, "{name}: {:?}", report.reason);
    }
}

#[test]
fn a_job_with_epochs_gets_the_same_answers() {
    assert_same_answers(Clock::Epochs);
}

#[test]
fn a_job_that_counts_requests_gets_the_same_answers() {
    assert_same_answers(Clock::Requests);
}

#[test]
fn a_job_that_marks_nothing_gets_the_same_answers() {
    assert_same_answers(Clock::Time);
}

#[test]
fn a_part_of_the_run_keeps_its_detail() {
    let options = Options { to: Some(RunPoint::Seconds(40_000.0)), ..Options::default() };
    let whole = record(Clock::Time, TURNS, |turn| (turn.min(200) * MIB, 0));
    assert_eq!(assert_same_answer("first part", whole, &options).verdict, Verdict::Growing);
}

#[test]
fn what_is_kept_stops_growing() {
    for clock in [Clock::Epochs, Clock::Requests, Clock::Time] {
        let [young, old] = [TURNS, 4 * TURNS].map(|turns| {
            let kept = follow(&record(clock, turns, |turn| (turn * KIB, 0)), &Options::default());
            [kept.slices.len(), kept.processes.len(), kept.peaks.len(), kept.work.len(), kept.activity.len()]
        });
        assert!(
            old.iter().zip(young).all(|(&old, young)| old <= young * 3 / 2),
            "{clock:?}: {young:?}, {old:?}"
        );
    }
}
