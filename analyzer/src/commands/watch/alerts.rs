//! When `--on-growth` runs its command.

use std::mem;

use leakscan_analysis::{Report, Verdict};

/// Time enough for a checkpoint. A young job gets half its age, or the limit would be near from its start.
const USUAL_NOTICE_SECONDS: f64 = 15.0 * 60.0;
/// A sudden rise can reach the limit before it shows a trend. So a job that is not shown to be stable is near
/// its limit from this part of it on,
const FULL: f64 = 0.9;
/// or from this part on if a forecast gives it longer.
const FULL_DESPITE_FORECAST: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alert {
    Growing,
    NearLimit,
}

impl Alert {
    pub fn name(self) -> &'static str {
        match self {
            Self::Growing => "growing",
            Self::NearLimit => "near-limit",
        }
    }
}

/// Each alert is given once, and again only after the job was stable or a new run began.
pub struct Alerts {
    notice_seconds: Option<f64>,
    given: Vec<Alert>,
}

impl Alerts {
    pub fn new(notice_seconds: Option<f64>) -> Self {
        Self { notice_seconds, given: Vec::new() }
    }

    pub fn due(&mut self, report: &Report) -> Vec<Alert> {
        let holding = [
            (report.verdict == Verdict::Growing).then_some(Alert::Growing),
            self.is_near_limit(report).then_some(Alert::NearLimit),
        ];
        let mut given = mem::take(&mut self.given);
        let due: Vec<Alert> = holding.into_iter().flatten().filter(|alert| !given.contains(alert)).collect();
        if report.running && report.verdict != Verdict::Stable {
            given.extend(&due);
            self.given = given;
        }
        due
    }

    fn is_near_limit(&self, report: &Report) -> bool {
        let used = report.limit_used.unwrap_or(0.0);
        let age = report.runs.iter().map(|run| run.seconds).fold(0.0, f64::max);
        let notice = self.notice_seconds.unwrap_or(USUAL_NOTICE_SECONDS.min(age / 2.0));
        match &report.forecast {
            _ if !report.running || report.verdict == Verdict::Stable => false,
            // The next forecast may be a whole epoch away.
            Some(forecast) => {
                forecast.seconds_left - report.epochs.seconds <= notice || used >= FULL_DESPITE_FORECAST
            }
            None => used >= FULL,
        }
    }
}

#[cfg(test)]
mod tests {
    use leakscan_analysis::{Epochs, Forecast, Run};

    use super::Alert::{Growing, NearLimit};
    use super::*;

    /// A job that has run for a day, in epochs of ten minutes.
    fn job(verdict: Verdict, used: f64, minutes_left: Option<f64>) -> Report {
        Report {
            verdict,
            running: true,
            limit_used: Some(used),
            runs: vec![Run { seconds: 86_400.0, ..Run::default() }],
            epochs: Epochs { seconds: 600.0, ..Epochs::default() },
            forecast: minutes_left.map(|left| Forecast { seconds_left: 60.0 * left, ..Forecast::default() }),
            ..Report::default()
        }
    }

    #[test]
    fn each_alert_comes_once_until_the_job_was_stable_or_has_ended() {
        let growing = |minutes| job(Verdict::Growing, 0.92, Some(minutes));
        let ended = Report { running: false, ..growing(1.0) };
        let course: [(Report, &[Alert]); 10] = [
            (job(Verdict::Inconclusive, 0.1, None), &[]),
            (growing(600.0), &[Growing]),
            (job(Verdict::Inconclusive, 0.1, None), &[]),
            (growing(26.0), &[]),
            (growing(24.0), &[NearLimit]),
            (growing(1.0), &[]),
            (job(Verdict::Stable, 0.99, None), &[]),
            (growing(1.0), &[Growing, NearLimit]),
            (ended.clone(), &[]),
            (ended, &[Growing]),
        ];
        let mut alerts = Alerts::new(None);
        for (step, (report, wanted)) in course.iter().enumerate() {
            assert_eq!(alerts.due(report), *wanted, "step {step}");
        }
    }

    #[test]
    fn a_rise_that_no_forecast_saw_coming_is_near_the_limit() {
        let alerts = Alerts::new(None);
        assert!(alerts.is_near_limit(&job(Verdict::Inconclusive, 0.91, None)));
        assert!(alerts.is_near_limit(&job(Verdict::Growing, 0.96, Some(600.0))));
    }
}
