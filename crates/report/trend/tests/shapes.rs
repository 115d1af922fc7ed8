//! Each shape, with no sampling.

use leakscan_growth::{Series, Shape, Trend, judge, warm_up};

fn with_series<T>(bytes: &[f64], ask: impl Fn(Series) -> T) -> T {
    let epochs: Vec<f64> = (1..=bytes.len()).map(|epoch| epoch as f64).collect();
    ask(Series { epochs: &epochs, bytes, variance: &vec![0.0; bytes.len()] })
}

fn trend(bytes: &[f64]) -> Trend {
    with_series(bytes, |series| judge(series, 1))
}

fn curve(points: u32, size: impl Fn(u32) -> u32) -> Vec<f64> {
    (0..points).map(|point| f64::from(size(point))).collect()
}

#[track_caller]
fn assert_grows(bytes: &[f64], shape: Shape, rate: f64) {
    let trend = trend(bytes);
    assert_eq!((trend.shape, trend.rate.round(), trend.error), (shape, rate, 0.0), "{bytes:?}");
}

#[test]
fn a_steady_leak_gives_exactly_its_bytes() {
    for points in [5, 6, 10, 100] {
        assert_grows(&curve(points, |k| 7 + 300_001 * k), Shape::Steady, 300_001.0);
    }
}

#[test]
fn gaps_between_epochs_do_not_change_the_rate() {
    let epochs = [1., 2., 3., 10., 11., 500.];
    let series = Series { epochs: &epochs, bytes: &epochs.map(|epoch| 24.0 * epoch), variance: &[0.; 6] };
    assert_eq!(judge(series, 1).rate.round(), 24.0);
}

#[test]
fn a_step_a_spike_or_a_cache_at_the_same_line_does_not_change_the_rate() {
    for at in 2..12 {
        assert_grows(&curve(12, |k| 100 * k + 90_000 * u32::from(k >= at)), Shape::Steady, 100.0);
        assert_eq!(trend(&curve(12, |k| 100 * k + 90_000 * u32::from(k == at))).rate.round(), 100.0);
    }
    for full in 2..14 {
        assert_grows(&curve(20, |k| 100 * k + 9000 * k.min(full)), Shape::Steady, 100.0);
    }
}

#[test]
fn a_leak_in_bursts_or_from_late_on_is_growth() {
    assert_grows(&curve(10, |k| 200 * (k / 2)), Shape::Steady, 100.0);
    assert_grows(&curve(22, |k| 500 * (k / 5)), Shape::Steady, 100.0);
    assert!(trend(&curve(10, |k| 100 * k.saturating_sub(5))).grows());
    assert!(trend(&curve(10, |k| 100 * k * k)).grows());
    assert!(trend(&curve(30, |k| (1e4 * f64::from(k).sqrt()) as u32)).grows());
}

#[test]
fn a_doubling_pool_grows_wherever_the_run_ends() {
    for points in 10..70 {
        let bytes = curve(points, |k| 1000 * (k + 1).next_power_of_two());
        let mean = (bytes[bytes.len() - 1] - bytes[1]) / f64::from(points - 2);
        assert_grows(&bytes, Shape::Pool, mean.round());
    }
    assert!(!trend(&curve(60, |k| 1000 * (k + 1).next_power_of_two().min(16))).grows());
}

#[test]
fn teeth_grow_until_three_peaks_are_level() {
    for points in 8..16 {
        assert_grows(&curve(points, |k| 100 * (k % 5)), Shape::SawTooth, 100.0);
    }
    for (points, period) in [(16, 5), (40, 5), (10, 3), (100, 30)] {
        assert_eq!(trend(&curve(points, |k| 100 * (k % period))).shape, Shape::LevelledOff);
    }
    assert_grows(&curve(40, |k| 100 * (k % 5) + 10 * k), Shape::SawTooth, 10.0);
}

#[test]
fn an_uneven_tooth_that_began_in_the_warm_up_is_growth() {
    let bytes = [0., 245., 573., 666., 1065., 369., 614., 860., 1024., 1322.];
    assert_eq!(with_series(&bytes, |series| judge(series, 3)).shape, Shape::SawTooth);
}

#[test]
fn what_stops_is_not_growth() {
    for full in 4..8 {
        let trend = trend(&curve(10, |k| 100 * k.min(full)));
        assert_eq!((trend.shape, trend.settled_at), (Shape::LevelledOff, Some(full as usize)));
    }
    for at in 2..10 {
        let trend = trend(&curve(10, |k| 100 * u32::from(k >= at)));
        assert_eq!((trend.shape, trend.settled_at), (Shape::Step, Some(at as usize)));
    }
    assert!(!trend(&curve(40, |k| 100 * k.clamp(20, 28))).grows());
    assert!(!trend(&curve(12, |k| (1e6 * (1.0 - 0.55_f64.powi(k as i32))) as u32)).grows());
}

#[test]
fn double_buffers_and_shrinking_are_flat() {
    for points in 5..14 {
        assert_eq!(trend(&curve(points, |k| 100 * (k % 2))).shape, Shape::Flat);
        assert_eq!(trend(&curve(points, |k| 100 * ((k + 1) % 2))).shape, Shape::Flat);
        assert_eq!(trend(&curve(points, |k| 5000 - 100 * k)).shape, Shape::Flat);
    }
}

#[test]
fn the_warm_up_is_found_from_the_data() {
    assert_eq!(with_series(&curve(12, |k| 100 * k), warm_up), 1);
    assert_eq!(with_series(&curve(12, |k| 100 * k + 5000 * k.min(3)), warm_up), 3);
    assert_eq!(with_series(&curve(12, |k| 5000 * k.min(6)), warm_up), 4);
}
