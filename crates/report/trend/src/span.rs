//! The judged part of a series with its one-offs taken out, and the questions asked of it.

use crate::fit::{Bend, Line};
use crate::series::median;
use crate::{MIN_POINTS, Series, Shape, Trend};

/// A rest shorter than this part of the span is a pause, and not yet an end.
const LASTING: f64 = 0.2;

pub(crate) struct Span<'a> {
    series: Series<'a>,
    first: usize,
    /// The steps that were replaced by a typical one.
    left_out: Vec<usize>,
    /// The sizes from `first` on, after that replacement and starting at 0.
    level: Vec<f64>,
}

impl<'a> Span<'a> {
    /// Leaves out the given drops, and up to two steps that are far from all others.
    pub fn new(series: Series<'a>, first: usize, drops: &[usize]) -> Self {
        let kept = || (first + 1..series.len()).filter(|k| !drops.contains(k));
        let usual = median(kept().map(|k| series.rate(k)));
        let mut oddness: Vec<(f64, usize)> =
            kept().map(|k| ((series.change(k) - usual * series.length(k)).abs(), k)).collect();
        oddness.sort_by(|a, b| b.0.total_cmp(&a.0));
        let most = (oddness.len().saturating_sub(2) / 2).min(2);
        let sampling = series.sampling_noise(first) / (oddness.len() as f64).sqrt();
        let far = oddness.get(most).map_or(0.0, |next| (5.0 * next.0).max(1.5 * sampling));

        let mut left_out: Vec<usize> = drops.iter().copied().filter(|&k| k > first).collect();
        // Two still steps at the very end are no oddity: that is a cache which has just filled.
        let end = series.last() - 1..=series.last();
        let at_rest = end.clone().all(|k| series.rate(k).abs() < usual / 10.0);
        let odd = oddness[..most].iter().filter(|(size, k)| *size > far && !(at_rest && end.contains(k)));
        left_out.extend(odd.map(|&(_, k)| k));
        let mut level = vec![0.0];
        for k in first + 1..series.len() {
            let change = if left_out.contains(&k) { usual * series.length(k) } else { series.change(k) };
            level.push(level[level.len() - 1] + change);
        }
        Self { series, first, left_out, level }
    }

    fn epochs(&self) -> &[f64] {
        &self.series.epochs[self.first..]
    }

    fn changes(&self) -> impl Iterator<Item = f64> {
        self.level.windows(2).map(|pair| pair[1] - pair[0])
    }

    fn rise(&self) -> f64 {
        self.level[self.level.len() - 1]
    }

    fn length(&self) -> f64 {
        self.series.epochs_after(self.first)
    }

    /// Its falls are negligible, so there is no noise to see through.
    fn only_rises(&self) -> bool {
        self.changes().map(|change| (-change).max(0.0)).sum::<f64>() <= self.rise() / 20.0
    }

    /// The steps, counted from `first`, that carry the rise.
    fn notable_steps(&self) -> Vec<usize> {
        let notable = self.rise() / self.level.len() as f64 / 4.0;
        (1..).zip(self.changes()).filter(|&(_, change)| change > notable).map(|(k, _)| k).collect()
    }

    /// Whether it rises by more than both sampling and its own scatter explain.
    pub fn rises(&self) -> bool {
        let line = Line::through(self.epochs(), &self.level);
        let rise = if self.only_rises() { self.rise() } else { line.slope * self.length() };
        if rise <= self.series.sampling_noise(self.first) {
            return false;
        }
        if self.only_rises() && self.level.len() >= 7 && self.notable_steps().len() >= 3 {
            return true;
        }
        let freedom = self.level.len().saturating_sub(2 + self.left_out.len()).max(1) as f64;
        let scatter = (line.squares / freedom).sqrt();
        // Close to Student's t at one chance in a thousand.
        let needed = 3.8 + 5.0 / freedom + 24.0 / freedom.powi(2);
        // A size that wanders has fewer independent points than it seems to.
        let beyond_wander = rise > (1.5 + 4.0 * line.wander.max(0.0)) * scatter;
        line.slope * line.spread.sqrt() > needed * scatter && beyond_wander
    }

    /// The point after which it has been still for much longer than it ever paused.
    pub fn stopped_at(&self) -> Option<usize> {
        let &[.., previous, latest] = &self.notable_steps()[..] else { return None };
        let rest = &self.level[latest..];
        let still = rest.iter().all(|level| (level - rest[0]).abs() <= self.rise() / 50.0);
        let rested = self.series.epochs_after(self.first + latest);
        let pause = self.epochs()[latest] - self.epochs()[previous];
        let unlucky = self.missed_by_sampling(self.rise() / (self.length() - rested) * rested);
        (still && rest.len() > 2 && rested >= LASTING * self.length() && rested >= 2.0 * pause && !unlucky)
            .then_some(self.first + latest)
    }

    /// The point after which it rises far more slowly than before.
    pub fn slowed_at(&self) -> Option<usize> {
        let lasting = |k: &usize| self.series.epochs_after(self.first + k) >= LASTING * self.length();
        let latest = (1..=self.level.len() - MIN_POINTS).rev().find(lasting)?;
        let bend = Bend::through(self.epochs(), &self.level, 1..latest + 1)?;
        let scatter = (bend.squares() / (self.level.len() - 3) as f64).sqrt();
        let change = bend.before.slope - bend.after.slope;
        let uncertainty = scatter * (1.0 / bend.before.spread + 1.0 / bend.after.spread).sqrt();
        let shortfall = change * self.series.epochs_after(self.first + bend.at);
        let real =
            change > 5.0 * uncertainty && shortfall > 4.5 * scatter && !self.missed_by_sampling(shortfall);
        (bend.before.slope > 0.0 && bend.after.slope < 0.4 * bend.before.slope && real)
            .then_some(self.first + bend.at)
    }

    /// Whether a leak could well have drawn no sample in so many bytes.
    fn missed_by_sampling(&self, bytes: f64) -> bool {
        let bytes_per_sample = self.series.variance[self.first] / self.rise().max(1.0);
        bytes < 9.0 * bytes_per_sample
    }

    /// Whether each step is a good deal smaller than the one before, as when a cache runs out of
    /// new keys.
    pub fn converges(&self) -> bool {
        let last = self.level.len() - 1;
        let rate = |from: usize, to: usize| {
            (self.level[to] - self.level[from]) / (self.epochs()[to] - self.epochs()[from])
        };
        let thirds = [rate(0, last / 3), rate(last / 3, 2 * last / 3), rate(2 * last / 3, last)];
        thirds[1] < 0.7 * thirds[0] && thirds[2] < 0.7 * thirds[1]
    }

    /// The last of the steps up that were left out, if they stayed.
    pub fn stepped_at(&self) -> Option<usize> {
        let series = self.series;
        let stayed: f64 = self.left_out.iter().map(|&k| series.change(k)).sum();
        let latest = self.left_out.iter().copied().filter(|&k| series.change(k) > 0.0).max()?;
        (stayed > series.sampling_noise(self.first).max(series.change(latest) / 2.0)).then_some(latest)
    }

    /// Its rate: the mean step, or the least-squares slope when noise makes the ends unreliable.
    pub fn growth(&self, shape: Shape) -> Trend {
        let (epochs, by_mean) = (self.series.epochs, self.only_rises());
        Trend::weighted(shape, self.series, self.first, |k| match (self.left_out.contains(&k), by_mean) {
            (true, _) => 0.0,
            (false, true) => 1.0,
            (false, false) => (epochs[k] - epochs[self.first]) * self.series.epochs_after(k - 1),
        })
    }
}
