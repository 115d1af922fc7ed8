//! Saw-teeth: garbage that piles up for several epochs and is then collected.

use crate::series::median;
use crate::{MIN_POINTS, Series, Shape, Trend, judge};

/// The teeth of a series that rises between its drops.
pub(crate) struct Teeth {
    /// The steps that drop, those in the warm-up included.
    pub drops: Vec<usize>,
    /// The typical step up.
    rise: f64,
}

impl Teeth {
    pub fn find(series: Series, first: usize) -> Option<Self> {
        let changes = || (first + 1..series.len()).map(|k| series.change(k));
        let rise = median(changes().filter(|&change| change > 0.0));
        let is_drop = |change: f64| change < -1.5 * rise;
        let between = || changes().filter(|&change| !is_drop(change));
        let drops = changes().count() - between().count();
        if rise == 0.0 || drops == 0 || drops * 3 > changes().count() + 1 {
            return None;
        }
        // Noise also rises between its falls, so ask for rises that are alike, or for many. The
        // first tooth may have begun in the warm-up.
        let lead_in = (1..=first).rev().map(|k| series.change(k)).take_while(|&change| change > -rise / 10.0);
        let climb = || between().chain(lead_in.clone());
        let rises = climb().filter(|&change| change > rise / 4.0).count();
        let alike = between().filter(|change| (0.6..1.6).contains(&(change / rise))).count();
        let regular = alike >= 4 && alike * 10 >= between().count() * 9;
        let long =
            rises >= 5 && rises >= 4 * drops && climb().filter(|&change| change > -rise / 10.0).count() >= 8;
        let slips: f64 = between().map(|change| (-change).max(0.0)).sum();
        ((regular || long) && slips < between().sum::<f64>() / 10.0)
            .then(|| Self { drops: (1..series.len()).filter(|&k| is_drop(series.change(k))).collect(), rise })
    }

    /// What three or more peaks show: a bound, or growth beneath the teeth. None if there are fewer,
    /// or the last tooth has outgrown them all.
    pub fn of_peaks(&self, series: Series, first: usize) -> Option<Trend> {
        let mut peaks: Vec<usize> =
            self.drops.iter().map(|drop| drop - 1).filter(|peak| !self.drops.contains(peak)).collect();
        let in_warm_up = peaks.iter().filter(|&&peak| peak < first).count();
        peaks.drain(..in_warm_up.min(peaks.len().checked_sub(3)?));

        let (oldest, newest) = (peaks[0], peaks[peaks.len() - 1]);
        if let Some(from) = self.peaks_rise_from(series, &peaks) {
            let between = |k| f64::from(k <= newest);
            return Some(Trend::weighted(Shape::SawTooth, series, from, between));
        }
        let highest = peaks.iter().map(|&peak| series.bytes[peak]).fold(f64::MIN, f64::max);
        let tooth = -series.change(newest + 1);
        let bound = highest + (2.0 * self.rise).max(tooth / 2.0) + series.sampling_noise(newest);
        (series.bytes[series.last()] <= bound).then(|| Trend::still(Shape::LevelledOff, Some(oldest)))
    }

    fn peaks_rise_from(&self, series: Series, peaks: &[usize]) -> Option<usize> {
        let at_peaks = |values: &[f64]| peaks.iter().map(|&peak| values[peak]).collect::<Vec<_>>();
        let (epochs, bytes) = (at_peaks(series.epochs), at_peaks(series.bytes));
        let tops = Series { epochs: &epochs, bytes: &bytes, variance: &at_peaks(series.variance) };
        if peaks.len() >= MIN_POINTS {
            let trend = judge(tops, 0);
            return (1..peaks.len()).find(|&k| trend.weight(k) > 0.0).map(|k| peaks[k - 1]);
        }
        let (less, more) = (tops.change(1).min(tops.change(2)), tops.change(1).max(tops.change(2)));
        let clear = less > 1.25 * self.rise || (less > 0.9 * more && less < 0.75 * self.rise);
        let even = less > 0.99 * more;
        ((clear || even) && less + more > 1.5 * tops.sampling_noise(0)).then_some(peaks[0])
    }
}
