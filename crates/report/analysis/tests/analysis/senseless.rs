//! Traces that no job would give.

use fastrand::Rng;
use leakscan_analysis::{AnalysisError, Options, Report, RunPoint, Verdict, analyze};
use leakscan_trace::{
    Change, EpochSource, ExitStatus, MemoryKind, Origin, ProcessImage, Site, SiteId, Trace,
};

use crate::recording::*;

fn senseless(rng: &mut Rng) -> Trace {
    let mut job = Recording::new();
    let kinds = [
        MemoryKind::Heap,
        MemoryKind::Python,
        MemoryKind::Mapping,
        MemoryKind::Pinned,
        MemoryKind::Registered,
    ];
    let frames = ["a.py:1", "a.py:2", "/lib/l.so!f", "<frozen importlib._bootstrap>:1", "<leakscan>:1"];
    for memory in kinds {
        let stack: Vec<_> = (0..rng.usize(..3)).map(|_| frames[rng.usize(..frames.len())]).collect();
        job.site_like(&stack, Site { memory, touched_later: rng.bool(), ..Site::default() });
    }
    for _ in 0..rng.usize(..300) {
        let process = *rng.choice(job.charges.keys().collect::<Vec<_>>()).unwrap();
        let (amount, source) =
            (1 << rng.u32(..40), [EpochSource::Api, EpochSource::Keras, EpochSource::Output][rng.usize(..3)]);
        match rng.u32(..40) {
            0 => {
                let origin = if rng.bool() { Origin::Exec(process) } else { Origin::Fork };
                job.process(ProcessImage {
                    parent: Some(process),
                    origin,
                    rank: rng.bool().then_some(1),
                    ..ProcessImage::default()
                });
            }
            1 if process != ROOT => job.exit(process, ExitStatus::Unknown),
            2 => job.teardown(process),
            3 => job.blind = rng.bool(),
            4 => _ = job.skip_markers(process, source, (amount as u64) << 16),
            5 => job.spike(SiteId(rng.u32(..6)), amount),
            6 => job.work_for(rng.u64(..200), SiteId(rng.u32(..6))),
            7..9 => job.count_work(process, (amount as u64) << rng.u32(..25), rng.bool()),
            9..14 => job.mark(process, source),
            14..22 => job.tick(rng.u64(..3) * rng.u64(..200)),
            _ => {
                let (site, variance_removed) = (SiteId(rng.u32(..6)), rng.u64(..2) * amount as u64);
                job.record(
                    process,
                    Change { site, bytes: amount, untouched: amount, variance_removed, ..Change::default() },
                );
            }
        }
    }
    job.trace
}

#[test]
fn any_traces_give_a_report_that_reads_back() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let traces: Vec<Trace> = (0..rng.usize(..4)).map(|_| senseless(rng)).collect();
        let [from, to] = [(); 2].map(|()| match rng.u32(..8) {
            0 => Some(RunPoint::Epoch(rng.u64(..20))),
            1 => Some(RunPoint::Seconds(5.0 * rng.f64())),
            _ => None,
        });
        let warmup = rng.bool().then(|| rng.u64(..3));
        let report =
            match analyze(&traces, &Options { warmup, from, to, all: rng.bool(), ..Options::default() }) {
                Err(AnalysisError::EmptyRange { .. }) if from.or(to).is_some() => continue,
                report => report.unwrap(),
            };
        // A float that is not finite is written as null, and would not read back.
        let json = serde_json::to_string(&report).unwrap();
        let read: Report = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json:.900}"));
        assert_eq!(read.verdict, report.verdict, "seed {seed}");
        assert_eq!(report.reason.is_some(), report.verdict == Verdict::Inconclusive, "seed {seed}");
    }
}
