//! JSON, as described in `docs/json.md`.

use anyhow::Result;
use leakscan_analysis::{Report, SCHEMA};
use serde::Serialize;
use serde_json::{Value, json};

use super::escape;
use leakscan_gate::compare::{Change, Comparison, Side, Status};

pub fn render(model: &impl Serialize) -> Result<String> {
    Ok(escape::json(&serde_json::to_string_pretty(model)?) + "\n")
}

/// The model of `diff --format json`.
pub fn diff(comparison: &Comparison) -> Value {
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
        changes.map(|shown| change(comparison, shown)).collect()
    };
    json!({
        "schema": SCHEMA,
        "before": job(comparison.before, comparison.growth_before()),
        "after": job(comparison.after, comparison.after.growth.bytes_per_epoch),
        "fixed": having(Status::Fixed),
        "new": having(Status::New),
        "changed": having(Status::Changed),
        "unchanged": having(Status::Unchanged),
        "unknown": having(Status::Unknown),
    })
}

fn change(comparison: &Comparison, change: &Change) -> Value {
    let side = |report: &Report, side: Side| {
        let finding = &report.findings[side.position];
        json!({
            "bytes_per_epoch": side.bytes_per_epoch,
            "error_bytes": side.error_bytes,
            "blame": finding.blame,
            "minor": finding.minor,
        })
    };
    let (_, finding) = comparison.finding(change);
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
