//! Folded stacks, for flame-graph tools: `outer;inner BYTES`, one stack a line.

use std::collections::BTreeMap;

use leakscan_analysis::Report;

use super::pages::snapshots;
use super::{escape, names, samples};

/// The format has one figure a stack: the bytes alive at the end if the report lists them, else what a killed
/// job held at death, else the growth. It has no negative figures.
pub fn render_folded(report: &Report) -> String {
    let at_death = || snapshots::snapshot_at_death(report).map(samples::snapshot_samples);
    let mut stacks = BTreeMap::<String, i64>::new();
    for sample in
        samples::survivor_samples(report).or_else(at_death).unwrap_or_else(|| samples::growth_samples(report))
    {
        let name = |frame| escape::for_terminal(&names::frame_name(report, frame)).replace(';', ",");
        let names: Vec<String> = sample.frames.iter().rev().map(name).collect();
        let bytes = stacks.entry(disambiguate_stack(names.join(";"))).or_default();
        *bytes = bytes.saturating_add(sample.bytes);
    }
    stacks
        .iter()
        .filter(|(_, bytes)| **bytes > 0)
        .map(|(stack, bytes)| format!("{stack} {bytes}\n"))
        .collect()
}

/// What a reader of the folded stacks must be told, since the format has no place for it.
pub fn folded_stacks_note(report: &Report) -> Option<String> {
    snapshots::death_sentence(report).map(|death| format!("{death}; these stacks are what it held then"))
}

/// Flame-graph tools read a leading `#` as a comment and a trailing number as a second figure, so those
/// get an underscore.
fn disambiguate_stack(stack: String) -> String {
    let ends_in_number = stack.trim_end().rsplit(' ').next().is_some_and(|word| word.parse::<f64>().is_ok());
    let (before, after) = (stack.trim_start().starts_with('#').then_some("_"), ends_in_number.then_some("_"));
    [before.unwrap_or(""), &stack, after.unwrap_or("")].concat()
}

#[cfg(test)]
mod tests {
    use leakscan_analysis::{Finding, Frame, Language, Stack};

    use super::*;

    #[test]
    fn inferno_reads_every_stack_whatever_its_names() {
        let stack = |bytes_per_epoch, names: &[&str]| {
            let frame = |name: &&str| Frame {
                function: (*name).into(),
                language: Language::Python,
                ..Frame::default()
            };
            Stack { bytes_per_epoch, frames: names.iter().map(frame).collect(), ..Stack::default() }
        };
        let stacks = vec![
            stack(600, &["load", "main"]),
            stack(100, &["load", "main"]),
            stack(-50, &["shrink", "main"]),
            stack(200, &["step 7", "# a;b\nc"]),
        ];
        let fragmentation = Finding { title: "freed".into(), bytes_per_epoch: 100, ..Finding::default() };
        let findings = vec![Finding { stacks, ..Finding::default() }, fragmentation];
        let folded = render_folded(&Report { findings, ..Report::default() });
        assert_eq!(folded, "[freed] 100\n_# a,b\\nc;step 7_ 200\nmain;load 700\n");

        let mut svg = Vec::new();
        inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), &mut svg).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        for title in ["all (1,000 samples, 100%)", "load (700 samples", "step 7_ (200 samples"] {
            assert!(svg.contains(title), "{title}");
        }
    }
}
