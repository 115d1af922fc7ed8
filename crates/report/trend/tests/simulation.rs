//! How often the judgement errs on sampled series of known shape. `docs/accuracy.md` describes the
//! method and holds the table that `--nocapture` prints.

use fastrand::Rng;
use leakscan_growth::{Series, judge, warm_up};

const SERIES: usize = 1000;
const MIB: f64 = 1_048_576.0;
const JOB: f64 = 400.0 * MIB;
/// The rise over the judged span from which a job is growing.
const THRESHOLD: f64 = JOB / 100.0;

/// One line's true memory: what it keeps for good by each epoch, and what it holds only just then.
struct Truth {
    kept: Vec<f64>,
    passing: Vec<f64>,
    /// Its rate, if it is a steady leak.
    rate: Option<f64>,
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

fn truth(shape: &str, rng: &mut Rng) -> Truth {
    let epochs = rng.usize(match shape {
        "level teeth" | "two teeth" => 24..=60,
        "uneven tooth" => 10..=12,
        _ => 10..=60,
    });
    let each = |size: &dyn Fn(f64) -> f64| (0..epochs).map(|k| size(k as f64)).collect::<Vec<f64>>();
    let size = between(rng, 2.0, 20.0) * THRESHOLD;
    let span = epochs as f64 - 2.0;
    let churn = between(rng, 0.0, 0.25) * THRESHOLD;
    let mut truth = Truth { kept: each(&|_| 0.0), passing: each(&|_| churn), rate: None };
    match shape {
        "flat" => truth.passing = each(&|_| size),
        "flat, unsteady" => truth.passing = (0..epochs).map(|_| size * rng.f64()).collect(),
        "one step" => {
            let at = rng.usize(2..epochs) as f64;
            truth.kept = each(&|k| if k >= at { size } else { 0.0 });
        }
        "levelled off" => {
            let full = between(rng, 0.1, 0.6) * span;
            truth.kept = each(&|k| size * (k / full).min(1.0));
        }
        "level teeth" | "two teeth" => {
            let periods = if shape == "two teeth" { epochs / 3 + 1..=epochs - 2 } else { 3..=epochs / 4 };
            let period = rng.usize(periods) as f64;
            truth.kept = each(&|k| 4.0 * size * (k % period) / period);
        }
        "uneven tooth" => {
            let collected = rng.usize(4..=7);
            for k in 1..epochs {
                let garbage = size * [0.0, 0.5, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0, 1.25, 1.5][rng.usize(..10)];
                truth.kept[k] = if k == collected { 0.0 } else { truth.kept[k - 1] + garbage };
            }
        }
        "doubling pool" => {
            let unit = size / span;
            truth.passing = each(&|_| 0.0);
            truth.kept = each(&|k| 4.0 * unit * (k + 1.0).log2().ceil().exp2());
        }
        _ => {
            let rate = 2.0 * THRESHOLD / span;
            truth = Truth { kept: each(&|k| rate * k), rate: Some(rate), ..truth };
            if shape == "steady" {
                truth.passing = each(&|_| 0.0);
            }
        }
    }
    truth
}

/// The estimate of so many bytes in small blocks: a Poisson count of samples, each weighing `interval`.
fn sample(bytes: f64, interval: f64, rng: &mut Rng) -> f64 {
    let mut left = bytes / interval;
    let draws = std::iter::from_fn(|| {
        left += (1.0 - rng.f64()).ln();
        (left > 0.0).then_some(())
    });
    draws.count() as f64 * interval
}

/// The sizes and variances that a trace would give. A fall in `kept` frees all of it.
fn record(truth: &Truth, interval: f64, rng: &mut Rng) -> (Vec<f64>, Vec<f64>) {
    let (mut kept, mut flow, mut passing) =
        (vec![0.0], vec![0.0], vec![sample(truth.passing[0], interval, rng)]);
    for k in 1..truth.kept.len() {
        let change = truth.kept[k] - truth.kept[k - 1];
        let freed = if change < 0.0 { kept[k - 1] } else { 0.0 };
        let added = sample(if change < 0.0 { truth.kept[k] } else { change }, interval, rng);
        kept.push(kept[k - 1] - freed + added);
        flow.push(flow[k - 1] + freed + added);
        passing.push(sample(truth.passing[k], interval, rng));
    }
    let last = kept.len() - 1;
    let moved = |k: usize| (flow[last] - flow[k]).min(kept[k] + kept[last]) + passing[k] + passing[last];
    ((0..=last).map(|k| kept[k] + passing[k]).collect(), (0..=last).map(|k| interval * moved(k)).collect())
}

/// The percentages of series called growing, and of those whose error bar holds the true rate.
fn simulate(shape: &str) -> (f64, f64) {
    let mut rng = Rng::with_seed(1);
    let (mut growing, mut covered) = (0, 0);
    for _ in 0..SERIES {
        let truth = truth(shape, &mut rng);
        let interval = between(&mut rng, 14.0, 17.0).exp2();
        let (bytes, variance) = record(&truth, interval, &mut rng);
        let epochs: Vec<f64> = (1..=bytes.len()).map(|epoch| epoch as f64).collect();
        let series = Series { epochs: &epochs, bytes: &bytes, variance: &variance };
        let job: Vec<f64> = bytes.iter().map(|bytes| JOB + bytes).collect();
        let first = warm_up(Series { bytes: &job, ..series });
        let trend = judge(series, first);
        growing += usize::from(trend.rate * (bytes.len() - 1 - first) as f64 >= THRESHOLD);
        covered += usize::from(truth.rate.is_some_and(|rate| (trend.rate - rate).abs() <= trend.error));
    }
    let percent = |count: usize| 100.0 * count as f64 / SERIES as f64;
    println!("| {shape} | {:.1}% | {:.1}% |", percent(growing), percent(covered));
    (percent(growing), percent(covered))
}

#[test]
fn under_one_percent_of_bounded_series_are_called_growing() {
    let results = ["flat", "flat, unsteady", "one step", "levelled off", "level teeth"].map(simulate);
    assert!(results.iter().all(|&(growing, _)| growing < 1.0), "{results:?}");
}

#[test]
fn under_one_percent_of_steady_leaks_are_missed_and_error_bars_hold() {
    let [alone, amid_churn] = ["steady", "steady amid churn"].map(simulate);
    assert!(alone.0 > 99.0 && amid_churn.0 > 99.0, "{alone:?} {amid_churn:?}");
    // 95%, give or take three standard deviations of a count among 1,000.
    assert!((92.9..=97.1).contains(&alone.1) && amid_churn.1 >= 92.9, "{alone:?} {amid_churn:?}");
}

#[test]
fn pools_and_unbounded_teeth_are_growth() {
    let results = ["doubling pool", "two teeth", "uneven tooth"].map(simulate);
    assert!(results.iter().all(|&(growing, _)| growing > 97.0), "{results:?}");
}
