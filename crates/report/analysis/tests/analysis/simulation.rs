//! Random plans of memory use, each with the verdict that its owner would give. `docs/accuracy.md` has
//! the method and the figures. `LEAKSCAN_PLANS` sets how many plans of each kind are drawn.

use fastrand::Rng;
use leakscan_analysis::{Options, Report, Verdict, analyze};
use leakscan_trace::{Activity, Change, EpochSource, ExitStatus, Record, SiteId};

use crate::recording::*;

/// The MiB that a line holds at the end of each epoch.
type Sizes = Vec<f64>;

#[derive(Default)]
struct Plan {
    lines: Vec<Sizes>,
    /// What one more line holds for a moment inside each epoch.
    peaks: Sizes,
    dies_at_last_peak: bool,
}

/// Draws a plan for a number of epochs and a rate in MiB an epoch.
type Kind = (&'static str, fn(&mut Rng, usize, f64) -> Plan);

fn sizes(epochs: usize, size: impl FnMut(usize) -> f64) -> Sizes {
    (0..epochs).map(size).collect()
}

fn one_line(epochs: usize, size: impl FnMut(usize) -> f64) -> Plan {
    Plan { lines: vec![sizes(epochs, size)], ..Plan::default() }
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}

const LEAKS: &[Kind] = &[
    ("steady", |_, n, rate| one_line(n, |e| rate * e as f64)),
    ("starts late", |rng, n, rate| {
        let (start, rate) = (n - rng.usize(6..=n * 2 / 3), 2.0 * rate);
        one_line(n, |e| rate * e.saturating_sub(start) as f64)
    }),
    ("every few epochs", |rng, n, rate| {
        let period = rng.usize(2..=n / 4);
        one_line(n, |e| rate * (e / period * period) as f64)
    }),
    ("in uneven bursts", |rng, n, rate| {
        let mut held = 0.0;
        one_line(n, |_| {
            held -= rate * (1.0 - rng.f64()).ln();
            held
        })
    }),
    ("behind a cache", |rng, n, rate| {
        let (full, filling) = (rng.usize(1..n / 3), between(rng, 2.0, 30.0));
        one_line(n, |e| rate * (e as f64 + filling * e.min(full) as f64))
    }),
    ("with a one-off step", |rng, n, rate| {
        let (at, step) = (rng.usize(..n), between(rng, 5.0, 100.0));
        one_line(n, |e| rate * (e as f64 + if e >= at { step } else { 0.0 }))
    }),
    ("under teeth", |rng, n, rate| {
        let (period, slope) = (rng.usize(2..=n / 4), between(rng, 1.0, 5.0));
        one_line(n, |e| rate * (e as f64 + slope * (e % period) as f64))
    }),
    ("speeds up", |_, n, rate| one_line(n, |e| rate * (e * e) as f64 / 5.0)),
    ("beside a draining pool", |_, n, rate| Plan {
        lines: vec![sizes(n, |e| rate * e as f64), sizes(n, |e| rate * (n - e) as f64)],
        ..Plan::default()
    }),
    ("a new line in each epoch", |_, n, rate| Plan {
        lines: (0..n).map(|line| sizes(n, |e| if e >= line { 2.0 * rate } else { 0.0 })).collect(),
        ..Plan::default()
    }),
    ("in the peak of every few epochs", |rng, n, rate| {
        let period = rng.usize(2..=n / 5);
        Plan {
            peaks: sizes(n, |e| if e % period == 0 { 2.0 * rate * e as f64 } else { 0.0 }),
            ..one_line(n, |_| 0.0)
        }
    }),
    ("in the peak", |_, n, rate| Plan {
        peaks: sizes(n, |e| 2.0 * rate * (e + 1) as f64),
        ..one_line(n, |_| 0.0)
    }),
];

/// These must not be stable, but need not be called growing.
const DEATHS: &[Kind] = &[("killed in a surge", |rng, n, rate| {
    let (usual, surge) = (rate * rng.f64(), 10.0 * rate + between(rng, 100.0, 4000.0));
    let peaks = sizes(n, |e| if e + 1 == n { surge } else { usual });
    Plan { peaks, dies_at_last_peak: true, ..one_line(n, |_| 0.0) }
})];

const LEVELS: &[Kind] = &[
    ("flat", |_, n, _| one_line(n, |_| 0.0)),
    ("a cache that fills", |rng, n, rate| {
        let full = rng.usize(1..=n / 2);
        one_line(n, |e| 4.0 * rate * e.min(full) as f64)
    }),
    ("a one-off step", |rng, n, rate| {
        let (at, step) = (rng.usize(..=n / 2), between(rng, 5.0, 100.0));
        one_line(n, |e| if e >= at { rate * step } else { 0.0 })
    }),
    ("a cache that fills ever more slowly", |rng, n, rate| {
        let time = n as f64 / between(rng, 6.0, 20.0);
        one_line(n, |e| 20.0 * rate * (1.0 - (-(e as f64) / time).exp()))
    }),
    ("a few early steps", |rng, n, rate| {
        let steps = [(); 3].map(|()| rng.usize(..=n / 4));
        one_line(n, |e| 10.0 * rate * steps.iter().filter(|&&at| e >= at).count() as f64)
    }),
    ("level teeth", |rng, n, rate| {
        let (period, phase) = (rng.usize(2..=n / 4), rng.usize(..n));
        one_line(n, |e| 4.0 * rate * ((e + phase) % period) as f64)
    }),
    ("drains", |_, n, rate| one_line(n, |e| rate * (n - e) as f64)),
    ("a level peak", |rng, n, rate| Plan {
        peaks: sizes(n, |_| rate * (45.0 + 10.0 * rng.f64())),
        ..one_line(n, |_| 0.0)
    }),
    ("a peak every few epochs", |rng, n, rate| {
        let period = rng.usize(2..=n / 3);
        Plan { peaks: sizes(n, |e| if e % period == 0 { 50.0 * rate } else { 0.0 }), ..one_line(n, |_| 0.0) }
    }),
];

/// A line whose blocks are sampled once in so many bytes on average, or all with an interval of 0.
struct Line {
    site: SiteId,
    interval: f64,
    /// Each block's true size and its estimate.
    blocks: Vec<(f64, f64)>,
}

impl Line {
    /// Frees its latest blocks and allocates one, so that it holds this many MiB.
    fn hold(&mut self, job: &mut Recording, rng: &mut Rng, mebibytes: f64) {
        let mut lacking =
            (mebibytes * MIB as f64).round() - self.blocks.iter().map(|block| block.0).sum::<f64>();
        let (mut freed, mut added, held) = (0.0, 0.0, lacking);
        while lacking < 0.0 {
            let (size, estimate) = self.blocks.pop().unwrap();
            (lacking, freed) = (lacking + size, freed + estimate);
        }
        if lacking > 0.0 {
            added = if self.interval > 0.0 {
                self.interval * poisson(rng, lacking / self.interval)
            } else {
                lacking
            };
            self.blocks.push((lacking, added));
        }
        let (variance_added, variance_removed) =
            ((added * self.interval) as u64, (freed * self.interval) as u64);
        let bytes = (added - freed) as i64;
        job.record(
            ROOT,
            Change { site: self.site, bytes, variance_added, variance_removed, ..Change::default() },
        );
        // The kernel charges the true size.
        job.charge(ROOT).freed_resident += held as i64 - bytes;
    }
}

fn poisson(rng: &mut Rng, mean: f64) -> f64 {
    if mean > 100.0 {
        return (mean + mean.sqrt() * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0)).round();
    }
    let arrivals = std::iter::successors(Some(0.0), |at| Some(at - (1.0 - rng.f64()).ln()));
    arrivals.skip(1).take_while(|&at| at < mean).count() as f64
}

/// Plays a plan in a job of random size, noise, sampling, clock and end.
fn play(rng: &mut Rng, draw: fn(&mut Rng, usize, f64) -> Plan) -> Report {
    let (epochs, rate) = (between(rng, 10.0, 100.0) as usize, between(rng, 0.5, 64.0));
    let mut plan = draw(rng, epochs, rate);
    let (spread, memory) =
        (rate * [0.0, rng.f64(), 2.0 * rng.f64()][rng.usize(..3)], [0.0, 0.0, 0.5, 0.8][rng.usize(..4)]);
    let (noisy, mut noise) = (rng.usize(..2) * plan.lines.len(), 0.0);
    plan.lines.push(vec![0.0; epochs]);
    for size in &mut plan.lines[noisy] {
        noise = memory * noise + spread * (2.0 * rng.f64() - 1.0);
        *size += 5.0 * spread + noise;
    }

    let mut job = Recording::new();
    job.change(ROOT, SiteId(0), between(rng, 1.0, 16_000.0) as i64 * MIB);
    job.tick(50);
    let interval = if rng.bool() { 0.0 } else { between(rng, 16.0, 128.0).round() * KIB as f64 };
    let mut lines: Vec<Line> = (0..plan.lines.len())
        .map(|line| Line {
            site: job.site(&[&format!("train.py:{}", 10 + line)]),
            interval,
            blocks: Vec::new(),
        })
        .collect();
    let (peak_site, is_marked) = (job.site(&["train.py:5"]), rng.f64() < 0.7);
    for epoch in 0..epochs {
        if is_marked {
            job.mark(ROOT, EpochSource::Api);
        }
        lines.iter_mut().zip(&plan.lines).for_each(|(line, sizes)| line.hold(&mut job, rng, sizes[epoch]));
        job.charge(ROOT).unattributed = rng.i64(0..256) * KIB;
        job.work_for(50, peak_site);
        let peak = plan.peaks.get(epoch).map_or(0, |size| (size * MIB as f64) as i64);
        match plan.dies_at_last_peak && epoch + 1 == epochs {
            true => job.change(ROOT, peak_site, peak),
            false => job.spike(peak_site, peak),
        }
        job.work_for(50, peak_site);
    }
    if plan.dies_at_last_peak {
        job.exit(ROOT, ExitStatus::Signal(9));
        job.trace.add(Record::End);
        return analyze(&[job.trace], &Options::default()).unwrap();
    }
    if rng.bool() {
        let idle = between(rng, 100.0, 100_000.0) as u64;
        (0..20).for_each(|_| job.tick(idle / 20));
        job.trace.add(Record::Activity(Activity { cpu_ns: 1_000_000, ..Activity::default() }));
    }
    job.teardown(ROOT);
    job.report()
}

/// Prints and returns the shares of growing, stable and inconclusive verdicts.
fn shares(kinds: &[Kind]) -> [f64; 3] {
    let plans = std::env::var("LEAKSCAN_PLANS").map_or(150, |count| count.parse().unwrap());
    let mut all = [0.0; 3];
    for (seed, (name, draw)) in kinds.iter().enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let verdicts: Vec<Verdict> = (0..plans).map(|_| play(rng, *draw).verdict).collect();
        let own = [Verdict::Growing, Verdict::Stable, Verdict::Inconclusive].map(|wanted| {
            100.0 * verdicts.iter().filter(|&&verdict| verdict == wanted).count() as f64 / plans as f64
        });
        println!("| {name} | {:.1}% | {:.1}% | {:.1}% |", own[0], own[1], own[2]);
        all.iter_mut().zip(own).for_each(|(sum, share)| *sum += share / kinds.len() as f64);
    }
    println!("| all | {:.2}% | {:.2}% | {:.2}% |", all[0], all[1], all[2]);
    all
}

#[test]
fn leaks_are_hardly_ever_stable() {
    let [_, stable, inconclusive] = shares(LEAKS);
    assert!(stable < 1.0 && inconclusive < 10.0);
}

#[test]
fn a_job_that_dies_in_a_surge_is_never_stable() {
    assert_eq!(shares(DEATHS)[1], 0.0);
}

#[test]
fn level_jobs_are_hardly_ever_growing() {
    let [growing, _, inconclusive] = shares(LEVELS);
    assert!(growing < 1.0 && inconclusive < 10.0);
}

#[test]
fn the_error_bar_holds_the_true_rate_95_times_in_100() {
    let rng = &mut Rng::with_seed(0);
    let holds = |_: &usize| {
        let mut job = Recording::new();
        let (site, interval) = (job.site(&["train.py:5"]), between(rng, 16.0, 128.0).round() * KIB as f64);
        let mut line = Line { site, interval, blocks: Vec::new() };
        job.epochs(rng.i64(10..60), |job, epoch| line.hold(job, rng, epoch as f64));
        let finding = job.report().findings.remove(0);
        (finding.bytes_per_epoch - MIB).abs() <= finding.error_bytes
    };
    let held = (0..1000).filter(holds).count();
    println!("The interval held the true rate in {held} of 1000 plans.");
    assert!((925..=975).contains(&held));
}
