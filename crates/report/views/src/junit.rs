//! The outcome of `check` as JUnit XML: one test case for each rule. A rule that cannot tell is an
//! error, since dashboards show a skipped test as green.

use std::slice;

use leakscan_analysis::Report;

use super::escape::xml;
use super::pages::check;
use super::text::{self, Screen};
use leakscan_gate::gate::{Judgement, Outcome};

pub fn render(report: &Report, judgements: &[Judgement]) -> String {
    let count = |wanted| judgements.iter().filter(|judgement| element(judgement.outcome) == wanted).count();
    let totals = format!(
        r#"tests="{}" failures="{}" errors="{}""#,
        judgements.len(),
        count("failure"),
        count("error")
    );
    let cases: String = judgements.iter().map(|judgement| test_case(report, judgement)).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuites {totals}>\n  <testsuite name=\"leakscan\" {totals} skipped=\"0\" time=\"0\">\n\
         {cases}  </testsuite>\n</testsuites>\n"
    )
}

fn element(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "system-out",
        Outcome::CannotTell(_) => "error",
        Outcome::Fail => "failure",
    }
}

fn test_case(report: &Report, judgement: &Judgement) -> String {
    let name = xml(&check::rule_name(judgement.rule));
    let element = element(judgement.outcome);
    let message = match judgement.outcome {
        Outcome::Pass => String::new(),
        _ => format!(r#" message="{}""#, xml(&check::sentence(report, judgement))),
    };
    let details = text::render(&check::page(report, slice::from_ref(judgement)), Screen::FILE);
    let details = details.lines().map(xml).collect::<Vec<_>>().join("\n");
    format!(
        "    <testcase classname=\"leakscan\" name=\"{name}\" time=\"0\">\n      \
         <{element}{message}>{details}</{element}>\n    </testcase>\n"
    )
}
