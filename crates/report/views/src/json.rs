//! JSON, as described in `docs/json.md`.

use leakscan_analysis::{Report, SCHEMA};
use serde::Serialize;
use serde_json::{Value, json};

use super::escape;
use leakscan_gate::{ChangeStatus, Comparison, FindingChange, FindingRate};

/// Indented, with control characters escaped so that it is safe to print.
pub fn render_json(model: &impl Serialize) -> serde_json::Result<String> {
    Ok(escape::for_json(&serde_json::to_string_pretty(model)?) + "\n")
}

/// The model of `diff --format json`.
pub fn diff_to_json(comparison: &Comparison) -> Value {
    let job = |report: &Report, bytes_per_epoch: i64| {
        json!({
            "verdict": report.verdict,
            "complete": report.complete,
            "epochs": report.epochs,
            "bytes_per_epoch": bytes_per_epoch,
        })
    };
    let having = |status| -> Vec<Value> {
        let changes = comparison.changes.iter().filter(|change| change.status == status);
        changes.map(|shown| change_to_json(comparison, shown)).collect()
    };
    json!({
        "schema": SCHEMA,
        "before": job(comparison.before, comparison.growth_before()),
        "after": job(comparison.after, comparison.after.growth.bytes_per_epoch),
        "fixed": having(ChangeStatus::Fixed),
        "new": having(ChangeStatus::New),
        "changed": having(ChangeStatus::Changed),
        "unchanged": having(ChangeStatus::Unchanged),
        "unknown": having(ChangeStatus::Unknown),
    })
}

fn change_to_json(comparison: &Comparison, change: &FindingChange) -> Value {
    let side = |report: &Report, side: FindingRate| {
        let finding = &report.findings[side.position];
        json!({
            "bytes_per_epoch": side.bytes_per_epoch,
            "error_bytes": side.error_bytes,
            "blame": finding.blame,
            "minor": finding.minor,
        })
    };
    let (_, finding) = comparison.finding_of(change);
    json!({
        "title": finding.title,
        "cause": finding.cause,
        "memory": finding.memory,
        "blame": finding.blame,
        "change_bytes_per_epoch": change.bytes_per_epoch(),
        "before": change.before.map(|shown| side(comparison.before, shown)),
        "after": change.after.map(|shown| side(comparison.after, shown)),
    })
}
