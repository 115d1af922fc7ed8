//! Measures each phase of a fit, and tests it against the noise.

use crate::constants::{CHANCE_OF_DOUBT, CHANCE_OF_GROWTH, CHANCE_OF_LINE, COMPARABLE, MIN_STEPS, SAME_RATE};
use crate::fit::Fit;
use crate::phase::{Phase, State, find_phases};
use crate::regression::{chance_by_noise, chance_of_line, change_of_mean, deviations};
use crate::series::{future_min, largest_fall, running_max};
use crate::{Rise, Series, Shape, Trend};

pub(crate) struct Measurer<'a> {
    series: Series<'a>,
    fit: Fit,
    /// At each point, the part of the fit that is never given back.
    kept: Vec<f64>,
}

impl<'a> Measurer<'a> {
    pub fn new(series: Series<'a>) -> Self {
        let fit = Fit::new(series.epochs, series.bytes);
        Self { series, kept: future_min(&fit.smooth), fit }
    }

    /// The trend of its new highs alone.
    pub fn trend_of_highs(&self) -> Trend {
        self.read_envelope(&running_max(&self.fit.smooth))
    }

    fn last_point(&self) -> usize {
        self.kept.len() - 1
    }

    pub fn trend(&self) -> Trend {
        let mut trend = self.trend_of_highs();
        trend.undecided =
            trend.undecided.or_else(|| self.rise_taken_for_noise().filter(|_| trend.rate == 0.0));
        if self.kept == self.fit.smooth {
            return trend;
        }
        // A leak may also rise beneath an earlier high.
        let beneath = self.read_envelope(&self.kept_without_last_tooth());
        match beneath.rate * SAME_RATE > trend.rate {
            true => Trend { undecided: trend.undecided, ended: trend.ended, ..beneath },
            false => trend,
        }
    }

    /// What is never given back, less the rise since the last fall if one like it was given back before.
    fn kept_without_last_tooth(&self) -> Vec<f64> {
        let (smooth, last) = (&self.fit.smooth, self.last_point());
        let trough = (0..last).rfind(|&point| smooth[point] > self.kept[point]).map_or(0, |point| point + 1);
        let least_fall = (self.kept[last] - self.kept[trough]) / COMPARABLE;
        let (mut low, mut top, mut longest_tooth) = (0, 0, 0);
        for point in 1..=trough {
            let has_fallen = smooth[top] - smooth[point] >= least_fall;
            longest_tooth = if has_fallen { longest_tooth.max(top - low) } else { longest_tooth };
            if has_fallen || smooth[point] <= smooth[low] {
                (low, top) = (point, point);
            } else if smooth[point] > smooth[top] {
                top = point;
            }
        }
        let ceiling = if 2 * longest_tooth >= last - trough { self.kept[trough] } else { f64::INFINITY };
        self.kept.iter().map(|kept| kept.min(ceiling)).collect()
    }

    /// The steepest phase that goes on, with what became of the steeper ones. `heights` is the fit, made
    /// to never fall.
    fn read_envelope(&self, heights: &[f64]) -> Trend {
        let mut trend = Trend { shape: Shape::Flat, ..Trend::default() };
        let mut one_offs = vec![false; self.kept.len()];
        for phase in &find_phases(self.series.epochs, heights) {
            let mut rise = self.rise_of(phase);
            let mut has_ended = phase.state == State::Ended && self.rest_shows_an_end(phase);
            if let Some((growth, chance)) = self.measure_phase(phase, heights, &one_offs) {
                if chance < CHANCE_OF_GROWTH {
                    return Trend {
                        steps: rise.steps,
                        undecided: trend.undecided,
                        ended: trend.ended,
                        ..growth
                    };
                }
                (rise.bytes, has_ended) = (if chance < CHANCE_OF_DOUBT { rise.bytes } else { 0.0 }, false);
            } else if rise.bytes <= deviations(CHANCE_OF_DOUBT) * self.noise_between(&rise) {
                rise.bytes = 0.0;
            }
            let largest = if has_ended { &mut trend.ended } else { &mut trend.undecided };
            if rise.bytes > largest.as_ref().map_or(0.0, |other| other.bytes) {
                if has_ended {
                    trend.shape =
                        if rise.steps > phase.runs.len() { Shape::LevelledOff } else { Shape::Step };
                }
                *largest = Some(rise);
            }
            // A spike needs no leaving out, since its fall cancels it.
            let stays = |step: usize| 2.0 * (self.kept[step] - self.kept[step - 1]) >= self.change(step);
            phase.steps().for_each(|step| one_offs[step] = stays(step));
        }
        let (from, to) = self.latest_long_segment();
        Trend { noise: self.line_between(from, to, &[]).0.noise, scatter: self.fit.scatter, ..trend }
    }

    fn latest_long_segment(&self) -> (usize, usize) {
        let latest = self.fit.segments.iter().rfind(|segment| segment.last >= segment.first + MIN_STEPS);
        latest.map_or((0, self.last_point()), |segment| (segment.first, segment.last))
    }

    /// What the fit took for wandering noise may as well be a slope, if it is straight and ends at a new high.
    fn rise_taken_for_noise(&self) -> Option<Rise> {
        let (Series { epochs, bytes, .. }, (first, last)) = (self.series, self.latest_long_segment());
        let is_high =
            |from: usize| bytes[..from + (last - from) / 2].iter().all(|&earlier| earlier < bytes[last]);
        let starts = (first..=last.checked_sub(MIN_STEPS + 1)?)
            .filter(|&from| last == self.last_point() && is_high(from));
        // The whole segment is one test, and its later parts are many.
        let chance = |from: usize| {
            chance_of_line(&epochs[from..], &bytes[from..]) * if from > first { COMPARABLE } else { 1.0 }
        };
        let from = starts.into_iter().find(|&from| chance(from) < CHANCE_OF_LINE)?;
        let line = self.line_between(from, last, &[]).0;
        let earlier_high = bytes[..=from].iter().copied().fold(f64::MIN, f64::max);
        let bytes = (line.rate * (epochs[last] - epochs[from])).min(bytes[last] - earlier_high);
        (line.rate > line.error).then_some(Rise {
            bytes,
            kept: bytes,
            points: from..=last,
            steps: last - from,
        })
    }

    fn change(&self, step: usize) -> f64 {
        self.fit.smooth[step] - self.fit.smooth[step - 1]
    }

    fn rise_of(&self, phase: &Phase) -> Rise {
        let (smooth, first_top) = (&self.fit.smooth, *phase.runs[0].end());
        let first_gain = smooth[first_top] - smooth[phase.first_point()];
        // The first tooth of a saw only sets the height that later ones are measured by.
        let is_tooth = phase.runs.len() > 1 && 2.0 * (smooth[first_top] - self.kept[first_top]) > first_gain;
        let (from, bytes) =
            if is_tooth { (first_top, phase.bytes - first_gain) } else { (phase.first_point(), phase.bytes) };
        let kept = (smooth[self.last_point()] - smooth[from]).min(bytes).max(0.0);
        Rise { bytes, kept, points: from..=phase.last_point(), steps: phase.steps().count() }
    }

    /// The standard deviation of the difference between a rise's ends.
    fn noise_between(&self, rise: &Rise) -> f64 {
        let sampling = self.series.variance_between(*rise.points.start(), *rise.points.end());
        (sampling + 2.0 * self.fit.scatter.powi(2)).sqrt()
    }

    /// Whether the points after a phase are precise enough to have shown it going on at its mean rate.
    fn rest_shows_an_end(&self, phase: &Phase) -> bool {
        let (epochs, from, last) = (self.series.epochs, phase.last_point(), self.last_point());
        let (rate, rest) = (phase.bytes / (epochs[last] - epochs[0]), epochs[last] - epochs[from]);
        let scatter = self.fit.standard_error(&self.line_between(from, last, &[]).0.weights);
        // Had it gone on, it would have drawn samples of the same weight as before.
        let sample = self.series.variance_between(phase.first_point(), from) / phase.bytes;
        let missing = phase.bytes / (epochs[from] - epochs[phase.first_point()]) * rest;
        rate > deviations(CHANCE_OF_DOUBT) * scatter
            && missing > deviations(CHANCE_OF_GROWTH).powi(2) * sample
    }

    /// For a phase that goes on, its trend and the chance that noise gave it.
    fn measure_phase(&self, phase: &Phase, heights: &[f64], one_offs: &[bool]) -> Option<(Trend, f64)> {
        let Series { epochs, bytes, .. } = self.series;
        // A rate is measured between points of the envelope, and not from a dip or to a spike.
        let is_on_it = |point: &usize| self.fit.smooth[*point] == heights[*point];
        let next_on_it = |point: usize| (point..=self.last_point()).find(is_on_it).unwrap_or(point);
        let (trend, chance, corners): (_, _, Vec<usize>) = match phase.state {
            State::Continuous => {
                let start = self.start_of_latest_rate(heights, phase.last_point(), one_offs);
                let (from, to) = (
                    (0..=start).rfind(is_on_it).unwrap_or(next_on_it(start).min(phase.last_point() - 1)),
                    next_on_it(phase.last_point()),
                );
                let (trend, chance) = self.line_between(from, to, one_offs);
                (trend, chance, (from..=to).collect())
            }
            State::Recurring => {
                let tops: Vec<usize> = phase.runs.iter().map(|run| next_on_it(*run.end())).collect();
                let (from, to) = (tops[0], tops[tops.len() - 1]);
                let period = (epochs[to] - epochs[from]) / (tops.len() - 1) as f64;
                let is_late = epochs[self.last_point()] - epochs[to] > period && is_on_it(&self.last_point());
                let until = if is_late { self.last_point() } else { to };
                let trend = Trend::weighted(self.series, from, until, |step| f64::from(!one_offs[step]));
                let (trend, chance) =
                    self.test_against_noise(Trend { shape: self.shape_of_recurring(phase), ..trend });
                (trend, chance, tops)
            }
            State::Undecided | State::Ended => return None,
        };
        // The points of a short series, or the tops of a saw-tooth, may be in rising order by chance, and
        // the fit would not know. So they must also lie on a line.
        if self.last_point() >= 2 * MIN_STEPS && trend.shape != Shape::SawTooth {
            return Some((trend, chance));
        }
        let pick = |values: &[f64]| corners.iter().map(|&point| values[point]).collect::<Vec<f64>>();
        let is_even = chance_of_line(&pick(epochs), &pick(bytes)) < CHANCE_OF_LINE;
        Some((trend, if is_even { chance } else { chance.max(CHANCE_OF_GROWTH) }))
    }

    fn shape_of_recurring(&self, phase: &Phase) -> Shape {
        let (smooth, tops) = (&self.fit.smooth, phase.runs.iter().map(|run| *run.end()).collect::<Vec<_>>());
        let gains: Vec<_> =
            tops.windows(2).map(|pair| (pair[1] - pair[0], smooth[pair[1]] - smooth[pair[0]])).collect();
        let mean_gain = gains.iter().map(|gain| gain.1).sum::<f64>() / gains.len() as f64;
        if 2.0 * largest_fall(&smooth[tops[0]..]) > mean_gain {
            Shape::SawTooth
        } else if gains
            .windows(2)
            .all(|pair| pair[1].0 > pair[0].0 && pair[1].1 > (1.0 + SAME_RATE) * pair[0].1)
        {
            Shape::Pool
        } else {
            Shape::Steady
        }
    }

    /// The point after the last clear change in the fit's rate, up to a point.
    fn start_of_latest_rate(&self, heights: &[f64], to: usize, one_offs: &[bool]) -> usize {
        let epochs = self.series.epochs;
        let steps: Vec<usize> = (1..=to).filter(|&step| !one_offs[step]).collect();
        let rates: Vec<f64> =
            steps.iter().map(|&k| (heights[k] - heights[k - 1]) / (epochs[k] - epochs[k - 1])).collect();
        let mut start = 0;
        // A pause in the middle shows as a change only once what came before it is left out.
        let change_after = |from: usize| Some(from + change_of_mean(&rates[from..])?);
        while let Some(change) = change_after(start).or_else(|| change_after(start.midpoint(rates.len()))) {
            start = change;
        }
        steps[start] - 1
    }

    /// Whether it ever falls by more than its mean step between two points.
    fn is_noisy(&self, from: usize, to: usize) -> bool {
        let bytes = &self.series.bytes[from..=to];
        largest_fall(bytes) * (to - from) as f64 > (bytes[to - from] - bytes[0]).max(0.0)
    }

    /// The mean step between two points, or the least-squares slope where noise makes the ends unreliable.
    fn line_between(&self, from: usize, to: usize, one_offs: &[bool]) -> (Trend, f64) {
        let epochs = self.series.epochs;
        let is_noisy = self.is_noisy(from, to);
        // A spike's rise and fall weigh the same, so that they cancel.
        let mut alike: Vec<usize> = (0..=to).collect();
        for segment in self.fit.segments.iter().filter(|segment| segment.last < segment.first + MIN_STEPS) {
            (segment.first.max(from + 1)..=segment.last.min(to - 1))
                .for_each(|point| alike[point + 1] = alike[point]);
        }
        let emphasis = |step: usize| match (one_offs.get(step), is_noisy) {
            (Some(true), _) => 0.0,
            (_, false) => 1.0,
            (_, true) => (epochs[alike[step]] - epochs[from]) * (epochs[to] - epochs[alike[step] - 1]),
        };
        self.test_against_noise(Trend::weighted(self.series, from, to, emphasis))
    }

    /// Adds the noise to a trend, and gives the chance that noise or sampling alone made it.
    fn test_against_noise(&self, trend: Trend) -> (Trend, f64) {
        let (z, scatter) = (deviations(CHANCE_OF_DOUBT), self.fit.standard_error(&trend.weights));
        let chance = chance_by_noise(trend.rate, scatter, self.fit.freedom).max(chance_by_noise(
            trend.rate,
            trend.error / z,
            f64::INFINITY,
        ));
        // Uneven steps would come out differently in another run, even if this run's are known exactly.
        let Series { epochs, bytes, .. } = self.series;
        let surprise = |k: usize| {
            trend.weights[k] * (bytes[k] - bytes[k - 1] - trend.rate * (epochs[k] - epochs[k - 1]))
        };
        let unevenness = (1..trend.weights.len()).map(|step| surprise(step).powi(2)).sum::<f64>().sqrt();
        let own =
            if self.is_noisy(trend.measured.0, trend.measured.1) { scatter } else { scatter.max(unevenness) };
        let noise = trend.error.max(z * own);
        (Trend { noise, scatter: self.fit.scatter, ..trend }, chance)
    }
}
