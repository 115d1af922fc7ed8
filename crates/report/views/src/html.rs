//! One self-contained page. `html/script` draws it in the browser from the JSON that `page` makes.
//! `scripts/refresh-html-vendor` rebuilds `html/vendor`.

mod call_tree;
mod details;
mod findings;
mod moments;
mod page;
mod prose;
mod scopes;
mod verdict;

use leakscan_analysis::Report;
use serde_json::Value;

use super::escape;
use page::PageData;

const STYLE: &str = concat!(include_str!("html/vendor/libraries.css"), include_str!("html/style.css"));
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("html/script/common.js"),
    include_str!("html/script/prose.js"),
    include_str!("html/script/clock.js"),
    include_str!("html/script/choice.js"),
    include_str!("html/script/controls.js"),
    include_str!("html/script/verdict.js"),
    include_str!("html/script/chart.js"),
    include_str!("html/script/timeline.js"),
    include_str!("html/script/forecast.js"),
    include_str!("html/script/findings.js"),
    include_str!("html/script/stacks.js"),
    include_str!("html/script/flame.js"),
    include_str!("html/script/search.js"),
    include_str!("html/script/details.js"),
    include_str!("html/script/main.js"),
);

/// The whole page. `with_source` quotes the lines of source code around each finding.
pub fn render_html(report: &Report, with_source: bool) -> serde_json::Result<String> {
    let mut data = serde_json::to_value(PageData::new(report, with_source))?;
    show_control_characters(&mut data);
    Ok(format!(
        include_str!("html/page.html"),
        verdict = report.verdict,
        style = STYLE,
        // Without a `<`, no string can end the element that holds the data.
        data = data.to_string().replace('<', "\\u003c"),
        libraries = include_str!("html/vendor/libraries.js"),
        script = SCRIPT,
        licences = include_str!("html/vendor/LICENSES.txt"),
    ))
}

/// A browser obeys the characters that reorder text, as a terminal does.
fn show_control_characters(value: &mut Value) {
    match value {
        Value::String(text) => *text = escape::for_terminal(text),
        Value::Array(items) => items.iter_mut().for_each(show_control_characters),
        Value::Object(fields) => fields.values_mut().for_each(show_control_characters),
        _ => {}
    }
}
