//! The flag that `report` and `watch` share for Prometheus.

use anyhow::{Result, ensure};
use leakscan_analysis::Report;
use leakscan_views as views;

#[derive(clap::Args)]
pub struct MetricLabels {
    /// Add this label to every metric, to tell jobs apart. Can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_label)]
    metrics_label: Vec<(String, String)>,
}

impl MetricLabels {
    /// `flag` is what asks for metrics.
    pub fn checked(&self, are_metrics_wanted: bool, flag: &str) -> Result<Vec<(String, String)>> {
        let labels = &self.metrics_label;
        ensure!(are_metrics_wanted || labels.is_empty(), "--metrics-label needs {flag}");
        for (position, (name, _)) in labels.iter().enumerate() {
            ensure!(
                labels[..position].iter().all(|other| other.0 != *name),
                "--metrics-label {name} is given twice"
            );
        }
        Ok(labels.clone())
    }
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name and a value, as in run=resnet-7")?;
    let label = (name.to_owned(), value.to_owned());
    match views::render_prometheus(&Report::default(), std::slice::from_ref(&label)) {
        Ok(_) if !name.starts_with("__") => Ok(label),
        _ => Err(
            "a name has letters, digits and _, begins with a letter, and is not verdict, file, line or function",
        ),
    }
}
