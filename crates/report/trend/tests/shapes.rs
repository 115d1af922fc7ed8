//! Each shape, with no sampling.

use leakscan_trend::{Series, Shape, Trend, judge, judge_tops};

fn trend(bytes: &[f64]) -> Trend {
    let epochs: Vec<f64> = (1..=bytes.len()).map(|epoch| epoch as f64).collect();
    judge(Series { epochs: &epochs, bytes, variance: &vec![0.0; bytes.len()] }, 1)
}

fn curve(points: u32, size: impl Fn(u32) -> u32) -> Vec<f64> {
    (0..points).map(|point| f64::from(size(point))).collect()
}

#[track_caller]
fn assert_grows(bytes: &[f64], shape: Shape, rate: f64) {
    let trend = trend(bytes);
    assert_eq!((trend.shape, trend.rate.round(), trend.error), (shape, rate, 0.0), "{bytes:?}");
}

#[track_caller]
fn assert_undecided(bytes: &[f64]) {
    let trend = trend(bytes);
    assert!(
        !trend.grows() && trend.undecided.as_ref().is_some_and(|rise| rise.kept > 0.0),
        "{bytes:?} {trend:?}"
    );
}

#[track_caller]
fn assert_level(bytes: &[f64]) {
    let trend = trend(bytes);
    assert!(
        !trend.grows() && trend.undecided.as_ref().is_none_or(|rise| rise.kept < 1.0),
        "{bytes:?} {trend:?}"
    );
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
fn a_step_a_spike_a_dip_or_a_cache_at_the_same_line_does_not_change_the_rate() {
    for at in 2..12 {
        assert_grows(&curve(12, |k| 100 * k + 90_000 * u32::from(k >= at)), Shape::Steady, 100.0);
        assert_eq!(trend(&curve(12, |k| 100 * k + 90_000 * u32::from(k == at))).rate.round(), 100.0, "{at}");
        assert_eq!(trend(&curve(12, |k| 100 * k + 90_000 * u32::from(k != at))).rate.round(), 100.0, "{at}");
    }
    for full in 2..17 {
        assert_grows(&curve(20, |k| 100 * k + 9000 * k.min(full)), Shape::Steady, 100.0);
    }
}

#[test]
fn the_rate_is_that_of_the_latest_phase() {
    for from in 1..37 {
        assert_grows(&curve(40, |k| 500 * k.saturating_sub(from)), Shape::Steady, 500.0);
        assert_grows(&curve(40, |k| 100 * k + 200 * k.saturating_sub(from)), Shape::Steady, 300.0);
        assert_grows(&curve(40, |k| 100 * k + 200 * k.min(from)), Shape::Steady, 100.0);
    }
    assert_grows(&curve(30, |k| 900 * 10_u32.saturating_sub(k) + 100 * k), Shape::Steady, 100.0);
}

#[test]
fn a_leak_in_bursts_or_on_a_curve_is_growth() {
    assert_grows(&curve(10, |k| 200 * (k / 2)), Shape::Steady, 100.0);
    for points in 16..40 {
        assert_grows(&curve(points, |k| 500 * (k / 5)), Shape::Steady, 100.0);
    }
    assert!(trend(&curve(10, |k| 100 * k * k)).grows());
    assert!(trend(&curve(20, |k| 1 << k)).grows());
    assert!(trend(&curve(30, |k| (1e4 * f64::from(k).sqrt()) as u32)).grows());
}

#[test]
fn a_doubling_pool_is_never_level_while_its_next_step_is_not_overdue() {
    for points in 10..70_u32 {
        let bytes = curve(points, |k| 1000 * (k + 1).next_power_of_two());
        match 4 * (points.next_power_of_two() - points) >= points.next_power_of_two() / 2 {
            true => assert_eq!(trend(&bytes).shape, Shape::Pool, "{points}"),
            false => assert!(trend(&bytes).grows() || trend(&bytes).undecided.is_some(), "{points}"),
        }
    }
    assert_level(&curve(60, |k| 1000 * (k + 1).next_power_of_two().min(16)));
}

#[test]
fn one_fall_shows_no_bound_and_level_teeth_do() {
    for fall in 3..10 {
        assert_eq!(
            trend(&curve(10, |k| 100 * if k < fall { k } else { k - fall })).rate.round(),
            100.0,
            "{fall}"
        );
    }
    assert_eq!(trend(&[0., 245., 573., 666., 1065., 369., 614., 860., 1024., 1322.]).shape, Shape::SawTooth);
    for (points, period) in [(16, 5), (40, 5), (10, 3), (100, 30)] {
        assert_level(&curve(points, |k| 100 * (k % period)));
    }
    assert_grows(&curve(40, |k| 100 * (k % 5) + 10 * k), Shape::SawTooth, 10.0);
}

#[test]
fn what_stops_for_long_enough_has_ended() {
    for full in 4..7 {
        let trend = trend(&curve(10, |k| 100 * k.min(full)));
        assert_eq!((trend.shape, trend.ended.unwrap().points), (Shape::LevelledOff, 1..=full as usize));
    }
    for at in 2..8 {
        let trend = trend(&curve(10, |k| 100 * u32::from(k >= at)));
        assert_eq!((trend.shape, trend.ended.unwrap().points), (Shape::Step, at as usize - 1..=at as usize));
    }
    assert_level(&curve(40, |k| 100 * k.clamp(20, 28)));
    assert_level(&curve(30, |k| 100 * [2, 5, 9].iter().filter(|&&at| k >= at).count() as u32));
}

#[test]
fn a_rise_with_too_little_after_it_is_undecided() {
    assert_undecided(&curve(10, |k| 100 * k.min(7)));
    assert_undecided(&curve(10, |k| 100 * u32::from(k >= 8)));
    assert_undecided(&curve(12, |k| 100 * k.saturating_sub(9)));
    assert_undecided(&curve(28, |k| 100 * (k / 10)));
    assert_undecided(&[0., 100., 1000., 1200., 1500.]);
}

#[test]
fn double_buffers_and_shrinking_are_level() {
    for points in 6..14 {
        assert_level(&curve(points, |k| 100 * (k % 2)));
        assert_level(&curve(points, |k| 100 * ((k + 1) % 2)));
        assert_eq!(trend(&curve(points, |k| 5000 - 100 * k)).shape, Shape::Flat);
    }
}

#[test]
fn a_cache_that_runs_out_of_new_keys_is_not_growth() {
    for (points, missed) in [(12, 0.55), (14, 0.6), (40, 0.85), (200, 0.97_f64)] {
        assert!(!trend(&curve(points, |k| (1e8 * (1.0 - missed.powi(k as i32))) as u32)).grows(), "{points}");
    }
}

#[test]
fn the_rate_after_a_pause_leaves_it_out() {
    assert_grows(&curve(30, |k| 500 * (k.min(10) + k.saturating_sub(20))), Shape::Steady, 500.0);
}

#[test]
fn spikes_grow_by_their_tops() {
    for period in 2..7 {
        let (epochs, variance) = (curve(32, |k| k), [0.0; 32]);
        let rate = |size: fn(u32) -> u32| {
            let bytes = curve(32, |k| if k % period == 0 { size(k) } else { k % 2 });
            judge_tops(Series { epochs: &epochs, bytes: &bytes, variance: &variance }, 1).rate.round()
        };
        assert_eq!([rate(|k| 1000 * k), rate(|_| 9000)], [1000.0, 0.0], "{period}");
    }
}

#[test]
fn one_odd_step_at_the_end_is_no_new_rate() {
    assert_grows(&curve(62, |k| 600 * (k + u32::from(k == 61))), Shape::Steady, 610.0);
}
