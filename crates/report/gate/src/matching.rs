//! Finds the same finding in two reports, though its line has moved and its checkout is elsewhere.
//!
//! Two findings can be the same only if they name the same function in a file of the same name. Where
//! that leaves a choice, the pairs that agree in most else are taken first.

use std::cmp::Reverse;
use std::collections::HashMap;

use leakscan_analysis::{Cause, Finding, Frame, Language, Role};

/// Sizes within this factor of each other count as alike.
const ALIKE: f64 = 1.25;

/// The position of every finding, beside that of its match if it has one. `scale` turns earlier
/// growth into the later report's epochs.
pub fn match_findings(
    before: &[Finding],
    after: &[Finding],
    scale: f64,
) -> Vec<(Option<usize>, Option<usize>)> {
    let mut by_identity: HashMap<_, Vec<usize>> = HashMap::new();
    for (position, finding) in before.iter().enumerate() {
        by_identity.entry(identity_of(finding)).or_default().push(position);
    }
    let mut candidates = Vec::new();
    for (later, finding) in after.iter().enumerate() {
        for &earlier in by_identity.get(&identity_of(finding)).into_iter().flatten() {
            candidates.extend(
                match_quality(&before[earlier], finding, scale).map(|like| (Reverse(like), earlier, later)),
            );
        }
    }
    candidates.sort();

    let mut is_taken = vec![false; before.len()];
    let mut matches = vec![None; after.len()];
    for (_, earlier, later) in candidates {
        if !is_taken[earlier] && matches[later].is_none() {
            (is_taken[earlier], matches[later]) = (true, Some(earlier));
        }
    }
    let gone = (0..before.len()).filter(|&earlier| !is_taken[earlier]).map(|earlier| (Some(earlier), None));
    matches.into_iter().zip((0..).map(Some)).chain(gone).collect()
}

#[derive(Eq, Hash, PartialEq)]
enum Identity<'a> {
    Cause(Cause),
    Pool(&'a str),
    Code { file: Option<&'a str>, function: String },
    Nameless,
}

fn identity_of(finding: &Finding) -> Identity<'_> {
    match (&finding.pool, &finding.blame) {
        _ if finding.cause != Cause::Retained => Identity::Cause(finding.cause),
        (Some(pool), _) => Identity::Pool(library_stem(pool)),
        (None, Some(blame)) => {
            let library = blame.module.as_deref().filter(|_| blame.role != Role::Own).map(library_stem);
            Identity::Code {
                file: path_parts(finding).next().or(library),
                function: stable_function_name(blame),
            }
        }
        (None, None) => Identity::Nameless,
    }
}

/// A library's name without its folder and version.
fn library_stem(module: &str) -> &str {
    module.rsplit('/').take(1).flat_map(|name| name.split(['.', '-'])).next().unwrap_or_default()
}

/// A function's name without what a rebuild or another Python version changes.
fn stable_function_name(frame: &Frame) -> String {
    match frame.language {
        Language::Python => frame.function.rsplit('.').take(1).collect(),
        Language::Native if frame.function.contains("+0x") => String::new(),
        Language::Native => leakscan_symbols::shorten(&frame.function).split('.').take(1).collect(),
    }
}

/// Greater for a likelier pair. None for what is plainly another allocation in the same function.
fn match_quality(before: &Finding, after: &Finding, scale: f64) -> Option<impl Ord + use<>> {
    let ratio = |a: f64, b: f64| a.max(b).max(1.0) / a.min(b).max(1.0);
    let same_allocator = before.allocated.as_ref().map(stable_function_name)
        == after.allocated.as_ref().map(stable_function_name);
    let block = |finding: &Finding| finding.block_bytes.unwrap_or(0) as f64;
    let same_blocks = before.memory == after.memory && ratio(block(before), block(after)) <= ALIKE;
    let growth_ratio = ratio(before.bytes_per_epoch as f64 * scale, after.bytes_per_epoch as f64);
    let line = |finding: &Finding| finding.blame.as_ref().and_then(|blame| blame.line);
    let same_line = line(before) == line(after);
    let folders = path_parts(before).zip(path_parts(after)).take_while(|(a, b)| a == b).count();
    let closeness = Reverse((growth_ratio * 1000.0) as u64);
    let agreement = (folders, same_blocks, same_allocator, growth_ratio <= ALIKE, same_line, closeness);
    (same_allocator || same_blocks || same_line || growth_ratio <= ALIKE).then_some(agreement)
}

/// From the file's name outwards.
fn path_parts(finding: &Finding) -> impl Iterator<Item = &str> {
    finding.blame.iter().filter_map(|blame| blame.file.as_ref()).flat_map(|file| file.rsplit('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding_at(file: &str, line: u32, function: &str, bytes_per_epoch: i64) -> Finding {
        let blame = Frame {
            function: function.into(),
            file: Some(file.into()),
            line: Some(line),
            language: Language::Python,
            role: Role::Own,
            ..Frame::default()
        };
        Finding { blame: Some(blame), bytes_per_epoch, ..Finding::default() }
    }

    #[test]
    fn lines_that_moved_onto_each_other_keep_their_partners() {
        let before = [finding_at("/a/train.py", 8, "step", 4000), finding_at("/a/train.py", 5, "step", 1000)];
        let after = [
            finding_at("/b/train.py", 8, "Model.step", 1000),
            finding_at("/b/train.py", 11, "Model.step", 4000),
        ];
        assert_eq!(match_findings(&before, &after, 1.0), [(Some(1), Some(0)), (Some(0), Some(1))]);
    }

    #[test]
    fn a_known_finding_covers_one_line_only() {
        let before = [finding_at("train.py", 5, "step", 1000)];
        let after = [
            finding_at("train.py", 9, "step", 1000),
            finding_at("train.py", 5, "step", 1000),
            finding_at("eval.py", 5, "step", 9),
        ];
        assert_eq!(
            match_findings(&before, &after, 1.0),
            [(None, Some(0)), (Some(0), Some(1)), (None, Some(2))]
        );
    }

    #[test]
    fn files_of_one_name_are_told_apart_by_their_folders() {
        let before =
            [finding_at("/a/data/io.py", 5, "load", 4000), finding_at("/a/model/io.py", 5, "load", 1000)];
        let after = [finding_at("/b/model/io.py", 5, "load", 4000)];
        assert_eq!(match_findings(&before, &after, 1.0), [(Some(1), Some(0)), (Some(0), None)]);
    }
}
