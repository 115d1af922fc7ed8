//! A running job at a glance: a full screen for a terminal, and one line for a log or a script.

use leakscan_analysis::{Finding, HistoryPoint, Report, Verdict};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::Line;
use ratatui::widgets::{Axis, Chart, Dataset, GraphType, Paragraph, Row, Table, Wrap};
use serde_json::{Value, json};

use super::escape::{for_json, for_terminal};
use super::pages::{job, snapshots};
use super::rate_unit::{RateUnit, format_in_both_units, has_epochs};
use super::{names, pages, units};

const FINDINGS_SHOWN: usize = 8;

/// Such as `12 s  epoch 5  416 MiB  growing +15.9 MiB/epoch  train.py:52 in batches`.
pub fn render_live_line(report: &Report) -> String {
    let largest = report.findings.first().filter(|_| report.verdict == Verdict::Growing);
    let mut parts = position_in_run(report);
    parts.extend(job::death_sentences(report));
    parts.push(verdict_text(report));
    parts.extend(report.reason.clone());
    parts.extend(largest.map(|finding| pages::finding_title(report, finding)));
    for_terminal(&parts.join("  ")) + "\n"
}

/// One line of JSON. Where a key is also in the whole report, it means the same.
pub fn render_live_json(report: &Report) -> serde_json::Result<String> {
    let brief = |finding: &Finding| {
        json!({
            "title": finding.title,
            "cause": finding.cause,
            "memory": finding.memory,
            "measure": finding.measure,
            "bytes_per_epoch": finding.bytes_per_epoch,
            "error_bytes": finding.error_bytes,
            "bytes_per_unit": finding.bytes_per_unit,
            "minor": finding.minor,
            "blame": finding.blame,
            "holder": finding.holder,
        })
    };
    let update = json!({
        "schema": report.schema,
        "verdict": report.verdict,
        "reason": report.reason,
        "running": report.running,
        "complete": report.complete,
        "seconds": report.runs.iter().map(|run| run.seconds).fold(0.0, f64::max),
        "memory_bytes": report.end.as_ref().map(|end| end.bytes),
        "peak_bytes": report.peak.as_ref().map(|peak| peak.bytes),
        "epochs": report.epochs,
        "work": report.work,
        "growth": report.growth,
        "limit": report.limit,
        "limit_used": report.limit_used,
        "forecast": report.forecast,
        "killed": report.killed,
        "oom_killed": report.oom_killed,
        "findings": report.findings.iter().take(FINDINGS_SHOWN).map(brief).collect::<Vec<Value>>(),
        "runs": report.runs,
        "notices": report.notices,
    });
    Ok(for_json(&serde_json::to_string(&update)?) + "\n")
}

/// Draws the full screen of `leakscan watch`, with its latest message. Crossterm leaves the colours out under
/// `NO_COLOR`.
pub fn draw_live_screen(screen: &mut Frame, report: &Report, message: Option<&str>) {
    let findings =
        &report.findings[..report.findings.len().min(FINDINGS_SHOWN).min(screen.area().height as usize / 4)];
    let heights = [Constraint::Length(3), Constraint::Fill(1), Constraint::Length(findings.len() as u16 + 2)];
    let [whole, help] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(screen.area());
    let [top, middle, bottom] = Layout::vertical(heights).spacing(1).areas(whole);
    screen.render_widget(heading_paragraph(report), top);
    draw_curve(screen, middle, &report.history);
    if findings.is_empty() {
        screen.render_widget(Line::from("Nothing is known to grow so far.").dim(), bottom);
    } else {
        screen.render_widget(findings_table(report, findings), bottom);
    }
    let message = for_terminal(message.unwrap_or_default());
    screen.render_widget(Line::from(vec!["q quits; the job goes on   ".dim(), message.into()]), help);
}

fn verdict_text(report: &Report) -> String {
    match report.verdict {
        Verdict::Growing => {
            format!("growing {}", format_in_both_units(report, report.growth.bytes_per_epoch, 0))
        }
        other => other.to_string(),
    }
}

fn position_in_run(report: &Report) -> Vec<String> {
    let now = report.history.last().copied().unwrap_or_default();
    let epoch = has_epochs(report).then(|| format!("epoch {}", report.epochs.count));
    let work = report.work.as_ref().map(|work| format!("{} {}", work.unit, units::format_count(work.count)));
    let parts = [
        Some(units::format_duration(now.seconds)),
        epoch,
        work,
        Some(units::format_size(now.charged.unwrap_or(now.live))),
    ];
    parts.into_iter().flatten().collect()
}

fn heading_paragraph(report: &Report) -> Paragraph<'static> {
    let colour = match report.verdict {
        Verdict::Growing => Color::Red,
        Verdict::Stable => Color::Green,
        Verdict::Inconclusive => Color::Yellow,
    };
    let mut facts = position_in_run(report);
    facts.extend(report.runs.first().map(|run| names::command_line(&run.command)));
    let forecast = report.forecast.as_ref().map(|forecast| {
        let (limit, left) =
            (units::format_size(forecast.limit_bytes as i64), job::forecast_time_left(forecast));
        let near = job::forecast_position(report, forecast).map(|position| format!(", near {position}"));
        format!("reaches the {limit} limit in about {left}{}", near.unwrap_or_default())
    });
    let outlook = forecast.or(report.reason.clone()).or(snapshots::peak_sentence(report));
    let outlook = job::death_sentences(report).into_iter().chain(outlook).collect::<Vec<_>>().join("; ");
    let first = Line::from(vec![
        for_terminal(&verdict_text(report)).fg(colour).bold(),
        "   ".into(),
        for_terminal(&facts.join("   ")).into(),
    ]);
    Paragraph::new(vec![first, for_terminal(&outlook).into()]).wrap(Wrap { trim: true })
}

fn draw_curve(screen: &mut Frame, area: Rect, history: &[HistoryPoint]) {
    let points = |value: fn(&HistoryPoint) -> Option<i64>| -> Vec<(f64, f64)> {
        history.iter().filter_map(|moment| Some((moment.seconds, value(moment)? as f64))).collect()
    };
    let curves = [
        ("charged by the kernel", Color::Yellow, points(|moment| moment.charged)),
        ("live", Color::Cyan, points(|moment| Some(moment.live))),
    ];
    let top = curves.iter().flat_map(|(.., points)| points).map(|&(_, bytes)| bytes).fold(1024.0, f64::max);
    let end = history.last().map_or(0.0, |moment| moment.seconds).max(1.0);
    let datasets = curves.iter().map(|(name, colour, points)| {
        Dataset::default()
            .name(*name)
            .marker(Marker::Braille)
            .graph_type(GraphType::Line)
            .fg(*colour)
            .data(points)
    });
    let axis = |end: f64, text: fn(f64) -> String| {
        let labels = ["0".into(), text(end / 2.0), text(end)];
        Axis::default().bounds([0.0, end]).labels(labels).style(Style::new().dim())
    };
    let chart = Chart::new(datasets.collect())
        .x_axis(axis(end, units::format_duration))
        .y_axis(axis(top, |bytes| units::format_size(bytes as i64)))
        .legend_position(Some(ratatui::widgets::LegendPosition::BottomRight))
        .hidden_legend_constraints((Constraint::Ratio(1, 2), Constraint::Ratio(1, 2)));
    screen.render_widget(chart, area);
}

fn findings_table(report: &Report, findings: &[Finding]) -> Table<'static> {
    let row = |finding: &Finding| {
        let row = Row::new([
            Line::from(for_terminal(&RateUnit::for_report(report).format_rate(finding.bytes_per_epoch)))
                .right_aligned(),
            units::sparkline(&finding.curve, &report.timeline).into(),
            for_terminal(&pages::finding_title(report, finding)).into(),
        ]);
        if finding.minor { row.dim() } else { row }
    };
    let widths = [Constraint::Length(20), Constraint::Length(12), Constraint::Fill(1)];
    let header = Row::new([Line::from("growth").right_aligned(), "curve".into(), "where".into()]);
    Table::new(findings.iter().map(row), widths).header(header.dim()).column_spacing(2)
}
