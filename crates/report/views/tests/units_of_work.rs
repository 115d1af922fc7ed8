//! A job's unit of work and its cells' source, which are the user's text, in every view.

use std::path::Path;

use leakscan_analysis::{
    EpochSource, Epochs, Finding, Forecast, Frame, Growth, HeldLine, Judged, Killed, Language, Measure,
    Process, Report, Role, Snapshot, Verdict, Work,
};
use leakscan_views::{self as views, Detail, Screen};

const DETAIL: Detail = Detail { all: false, stacks: false, source: true };

/// Keeps 512 KiB for each unit, four times in a window.
fn report_in(unit: &str) -> Report {
    let blame = Some(Frame {
        function: "<module>".into(),
        file: Some("cell 3".into()),
        line: Some(2),
        language: Language::Python,
        role: Role::Own,
        source: Some("  kept.append('</script>\x1b')".into()),
        ..Frame::default()
    });
    let line = HeldLine { bytes: 1 << 30, blame: blame.clone(), ..HeldLine::default() };
    Report {
        verdict: Verdict::Growing,
        complete: true,
        epochs: Epochs { count: 300, seconds: 1.0, ..Epochs::default() },
        work: Some(Work { unit: unit.into(), count: 1200, per_epoch: 4.0 }),
        judged: Some(Judged::default()),
        growth: Growth { bytes_per_epoch: 2 << 20, ..Growth::default() },
        forecast: Some(Forecast { epoch: 3500, work: Some(14_000), ..Forecast::default() }),
        findings: vec![Finding { bytes_per_epoch: 2 << 20, blame, ..Finding::default() }],
        end: Some(Snapshot { bytes: 1 << 30, lines: vec![line], ..Snapshot::default() }),
        processes: vec![Process::default()],
        ..Report::default()
    }
}

fn text_of(page: &views::Document) -> String {
    views::render_text(page, Screen::FILE).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn check_text(report: &Report, limit: &str) -> String {
    text_of(&views::check_page(report, &[leakscan_gate::check_growth_limit(report, &limit.parse().unwrap())]))
}

#[test]
fn rates_and_the_forecast_use_the_unit() {
    let mut report = report_in("step");
    let text = text_of(&views::report_page(&report, DETAIL));
    assert!(text.starts_with("GROWING +512 KiB/step 1,200 steps"), "{text}");
    assert!(text.contains("near step 14,000,") && !text.contains("/epoch"), "{text}");
    assert!(views::render_live_line(&report).contains("step 1,200  0 B  growing +512 KiB/step"));
    assert!(views::render_folded(&report).ends_with(" 524288\n"));
    assert!(check_text(&report, "1KiB/steps").starts_with("FAILED"));
    let advice = "counted no \"stpe\", only 1,200 steps; use --max-growth SIZE/step or";
    assert!(check_text(&report, "1KiB/stpe").contains(advice));

    report.epochs.source = EpochSource::Keras;
    let text = text_of(&views::summary_page(&report, Path::new("trace.bin")));
    assert!(text.contains("+2 MiB/epoch (+512 KiB/step)"), "{text}");
    assert!(text.contains("near epoch 3,500 (step 14,000)"), "{text}");
}

#[test]
fn a_unit_and_a_cells_source_stay_text() {
    let report = report_in("<b>\x1b[2J");
    let (page, comparison) =
        (views::report_page(&report, DETAIL), leakscan_gate::Comparison::new(&report, &report));
    assert!(text_of(&page).contains(r"cell 3:2 in <module> kept.append('</script>\u{1b}')"));
    let results = [leakscan_gate::check_verdict(&report)];
    let plain = [text_of(&page), text_of(&views::diff_page(&comparison)), views::render_live_line(&report)];
    assert!(plain.iter().all(|text| text.contains(r"KiB/<b>\u{1b}[2J")));
    let html = views::render_html(&report, true).unwrap();
    for markup in [views::render_markdown(&page), views::render_junit(&report, &results), html] {
        assert!(markup.contains("kept.append") && !markup.contains('\x1b') && !markup.contains("<b>"));
    }
}

#[test]
fn a_cells_source_can_be_left_out() {
    let report = report_in("cell");
    let text = text_of(&views::report_page(&report, Detail { source: false, ..DETAIL }));
    for view in
        [text, views::render_html(&report, false).unwrap(), views::render_json(&report, false).unwrap()]
    {
        assert!(view.contains("cell 3") && !view.contains("kept.append"));
    }
}

#[test]
fn a_growing_peak_and_a_lack_of_memory_are_named_only_where_the_report_has_them() {
    let mut report = Report { killed: Some(Killed { signal: 9, ..Killed::default() }), ..report_in("cell") };
    let says = |report: &Report| {
        let text = text_of(&views::report_page(report, DETAIL));
        ["out of memory", "only at the peak"].map(|words| text.contains(words))
    };
    assert_eq!(says(&report), [false, false]);
    (report.oom_killed, report.findings[0].measure) = (true, Measure::Peak);
    assert_eq!(says(&report), [true, true]);
}
