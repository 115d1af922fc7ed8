//! The outcome of `check` as JUnit XML: one test case for each rule. A rule that cannot tell is an
//! error, since dashboards show a skipped test as green.

use std::slice;

use leakscan_analysis::Report;

use super::escape::for_xml;
use super::pages::{check, job};
use super::text::{self, Screen};
use leakscan_gate::{Outcome, RuleResult};

/// A whole XML file.
pub fn render_junit(report: &Report, results: &[RuleResult]) -> String {
    let count = |wanted| results.iter().filter(|result| element_name(result.outcome) == wanted).count();
    let totals =
        format!(r#"tests="{}" failures="{}" errors="{}""#, results.len(), count("failure"), count("error"));
    let cases: String = results.iter().map(|result| test_case(report, result)).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuites {totals}>\n  <testsuite name=\"leakscan\" {totals} skipped=\"0\" time=\"0\">\n\
         {cases}  </testsuite>\n</testsuites>\n"
    )
}

fn element_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "system-out",
        Outcome::CannotTell(_) => "error",
        Outcome::Fail => "failure",
    }
}

fn test_case(report: &Report, result: &RuleResult) -> String {
    let name = for_xml(&check::rule_name(&result.rule));
    let element = element_name(result.outcome);
    let message = match result.outcome {
        Outcome::Pass => String::new(),
        _ => {
            let mut sentences = job::death_sentences(report);
            sentences.push(check::result_sentence(report, result));
            format!(r#" message="{}""#, for_xml(&sentences.join("; ")))
        }
    };
    let details = text::render_text(&check::check_page(report, slice::from_ref(result)), Screen::FILE);
    let details = details.lines().map(for_xml).collect::<Vec<_>>().join("\n");
    format!(
        "    <testcase classname=\"leakscan\" name=\"{name}\" time=\"0\">\n      \
         <{element}{message}>{details}</{element}>\n    </testcase>\n"
    )
}
