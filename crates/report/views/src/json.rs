//! JSON, as described in `docs/json.md`.

use leakscan_analysis::{Report, SCHEMA, Survivor, sum_smaller_survivors};
use leakscan_gate::{
    ChangeStatus, CommonUnit, Comparison, FindingChange, FindingRate, JobChange, SizeChange,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::escape;
use crate::rate_unit::RateUnit;

/// The size that [`shrink_for_json`] aims for. An editor opens that, and a bug report takes it.
const TARGET_BYTES: usize = 4_500_000;
/// The survivors get this much even if the findings fill the rest.
const LEAST_SURVIVOR_BYTES: usize = 500_000;
/// Inside the report, each line of a survivor is indented by this much more than when it stands alone.
const SURVIVOR_INDENT: usize = 4;

/// Sums the smallest survivors until the report's JSON is of a handy size. Their totals stay the same.
pub fn shrink_for_json(report: &mut Report) -> serde_json::Result<()> {
    let Some(all) = report.survivors.take() else { return Ok(()) };
    let room = TARGET_BYTES.saturating_sub(pretty_json(report)?.len()).max(LEAST_SURVIVOR_BYTES);
    if fitting(all.iter(), room)?.0 == all.len() {
        report.survivors = Some(all);
        return Ok(());
    }
    // The sums by line come first, since they say where every byte is. They can only get fewer.
    let (lines, taken) = fitting(sum_smaller_survivors(&all, 0, usize::MAX).iter(), room / 2)?;
    let (stacks, _) = fitting(all.iter().filter(|survivor| !survivor.rest), room - taken)?;
    report.survivors = Some(sum_smaller_survivors(&all, stacks, lines));
    Ok(())
}

/// How many of the first survivors fit into that many bytes of JSON, and the bytes that they take.
fn fitting<'a>(
    survivors: impl Iterator<Item = &'a Survivor>,
    room: usize,
) -> serde_json::Result<(usize, usize)> {
    let (mut count, mut taken) = (0, 0);
    for survivor in survivors {
        let text = pretty_json(survivor)?;
        let size = text.len() + 1 + SURVIVOR_INDENT * text.lines().count();
        if taken + size > room {
            break;
        }
        (count, taken) = (count + 1, taken + size);
    }
    Ok((count, taken))
}

/// The whole report. Without `with_source`, frames lose the text of their lines.
pub fn render_json(report: &Report, with_source: bool) -> serde_json::Result<String> {
    if with_source {
        return pretty_json(report);
    }
    let mut value = serde_json::to_value(report)?;
    remove_frame_sources(&mut value);
    pretty_json(&value)
}

/// What `diff --format json` prints.
pub fn render_diff_json(comparison: &Comparison) -> serde_json::Result<String> {
    let job = |report: &Report, bytes_per_epoch: i64| {
        json!({
            "verdict": report.verdict,
            "complete": report.complete,
            "running": report.running,
            "epochs": report.epochs,
            "work": report.work,
            "bytes_per_epoch": bytes_per_epoch,
            "bytes_per_unit": per_unit_of_work(comparison, bytes_per_epoch),
            "killed": report.killed,
            "oom_killed": report.oom_killed,
            "notices": report.notices,
        })
    };
    let having = |status| -> Vec<Value> {
        let changes = comparison.changes.iter().filter(|change| change.status == status);
        changes.map(|shown| change_to_json(comparison, shown)).collect()
    };
    pretty_json(&json!({
        "schema": SCHEMA,
        "outcome": match comparison.job_change() {
            JobChange::Fixed => "fixed",
            JobChange::StillStable => "still-stable",
            JobChange::NowGrowing => "now-growing",
            JobChange::StillGrowing => "still-growing",
            JobChange::Unknown => "unknown",
        },
        "compared_per": match comparison.unit {
            CommonUnit::Work => "work",
            CommonUnit::Epoch => "epoch",
            CommonUnit::Second => "second",
        },
        "before": job(comparison.before, comparison.growth_before()),
        "after": job(comparison.after, comparison.after.growth.bytes_per_epoch),
        "peak": comparison.peak.map(size_change_to_json),
        "level": comparison.level.map(size_change_to_json),
        "fixed": having(ChangeStatus::Fixed),
        "new": having(ChangeStatus::New),
        "changed": having(ChangeStatus::Changed),
        "unchanged": having(ChangeStatus::Unchanged),
        "unknown": having(ChangeStatus::Unknown),
    }))
}

/// Drops the source text of every frame, wherever in the value it stands.
fn remove_frame_sources(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_frame_sources),
        Value::Object(frame) if frame.contains_key("function") => _ = frame.shift_remove("source"),
        Value::Object(fields) => fields.values_mut().for_each(remove_frame_sources),
        _ => {}
    }
}

/// Indented, with control characters escaped so that it is safe to print.
fn pretty_json(model: &impl Serialize) -> serde_json::Result<String> {
    Ok(escape::for_json(&serde_json::to_string_pretty(model)?) + "\n")
}

/// None unless both runs counted the same unit.
fn per_unit_of_work(comparison: &Comparison, bytes_per_epoch: i64) -> Option<f64> {
    let work = RateUnit::of_work(comparison.after).filter(|_| comparison.unit == CommonUnit::Work)?;
    Some(bytes_per_epoch as f64 * work.epochs)
}

fn size_change_to_json(change: SizeChange) -> Value {
    json!({
        "before_bytes": change.before,
        "after_bytes": change.after,
        "change_bytes": change.after.saturating_sub(change.before),
        "larger": change.is_larger(),
    })
}

fn change_to_json(comparison: &Comparison, change: &FindingChange) -> Value {
    let side = |report: &Report, side: FindingRate| {
        let finding = &report.findings[side.position];
        json!({
            "bytes_per_epoch": side.bytes_per_epoch,
            "bytes_per_unit": per_unit_of_work(comparison, side.bytes_per_epoch),
            "error_bytes": side.error_bytes,
            "noise_bytes": side.noise_bytes,
            "blame": finding.blame,
            "minor": finding.minor,
        })
    };
    let (_, finding) = comparison.finding_of(change);
    json!({
        "title": finding.title,
        "cause": finding.cause,
        "memory": finding.memory,
        "measure": finding.measure,
        "blame": finding.blame,
        "change_bytes_per_epoch": change.bytes_per_epoch(),
        "change_bytes_per_unit": per_unit_of_work(comparison, change.bytes_per_epoch()),
        "before": change.before.map(|shown| side(comparison.before, shown)),
        "after": change.after.map(|shown| side(comparison.after, shown)),
    })
}
