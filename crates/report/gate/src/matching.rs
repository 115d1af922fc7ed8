//! Finds the same finding in two reports, though its line has moved and its checkout is elsewhere.
//!
//! Two findings can be the same only if they name the same function in a file of the same name. Where
//! that leaves a choice, a fixed series of passes pairs them, from the strictest to the loosest. Each pass
//! sorts what is still unpaired, so the time is near linear even if all findings share one function.

use leakscan_analysis::{Cause, Finding, Frame, Language, Measure, Memory, Role};

/// Files of one name are told apart by at most this many of the folders above them.
const FOLDERS_COMPARED: usize = 6;

/// What must agree in a pass, as bits. `ORIGIN` is the allocating function, the kind of memory and
/// the measure.
const LINE: u8 = 1;
const ORIGIN: u8 = 2;
const BLOCK_SIZE: u8 = 4;
/// The factor by which the rates of a pair may differ.
const SAME_RATE: f64 = 1.1;
const SIMILAR_RATE: f64 = 1.25;
const ANY_RATE: f64 = f64::INFINITY;

/// Two findings that no pass pairs are different allocations in the same function.
const PASSES: [(u8, f64); 10] = [
    (LINE | ORIGIN, SAME_RATE),
    (ORIGIN | BLOCK_SIZE, SAME_RATE),
    (LINE | ORIGIN | BLOCK_SIZE, ANY_RATE),
    (ORIGIN | BLOCK_SIZE, ANY_RATE),
    (ORIGIN, SIMILAR_RATE),
    (LINE | ORIGIN, ANY_RATE),
    (ORIGIN, ANY_RATE),
    (LINE, ANY_RATE),
    (BLOCK_SIZE, ANY_RATE),
    (0, SIMILAR_RATE),
];

/// The position of every finding, beside that of its match if it has one. `scale` turns earlier
/// growth into the later report's epochs.
pub fn match_findings(
    before: &[Finding],
    after: &[Finding],
    scale: f64,
) -> Vec<(Option<usize>, Option<usize>)> {
    let (mut earlier, mut later) = (candidates_from(before, scale), candidates_from(after, 1.0));
    let mut is_taken = vec![false; before.len()];
    let mut matches = vec![None; after.len()];
    for folders in (0..=FOLDERS_COMPARED).rev() {
        for (fields, factor) in PASSES {
            for side in [&mut earlier, &mut later] {
                side.sort_by(|a, b| {
                    a.sort_key(folders, fields)
                        .cmp(&b.sort_key(folders, fields))
                        .then(b.rate.total_cmp(&a.rate))
                });
            }
            let (mut old, mut new) = (earlier.iter().peekable(), later.iter().peekable());
            while let (Some(a), Some(b)) = (old.peek(), new.peek()) {
                let order = a.sort_key(folders, fields).cmp(&b.sort_key(folders, fields));
                if order.is_eq() && a.rate.max(b.rate) <= factor * a.rate.min(b.rate) {
                    (is_taken[a.position], matches[b.position]) = (true, Some(a.position));
                    old.next();
                    new.next();
                } else if order.then(b.rate.total_cmp(&a.rate)).is_lt() {
                    old.next();
                } else {
                    new.next();
                }
            }
            earlier.retain(|candidate| !is_taken[candidate.position]);
            later.retain(|candidate| matches[candidate.position].is_none());
        }
    }
    let gone = (0..before.len()).filter(|&earlier| !is_taken[earlier]).map(|earlier| (Some(earlier), None));
    matches.into_iter().zip((0..).map(Some)).chain(gone).collect()
}

/// Whether a finding is retained memory that names no line, because it sums many small ones.
pub fn is_sum_of_lines(finding: &Finding) -> bool {
    identity_of(finding) == Identity::Nameless
}

/// Whether two findings name the same function, pool or cause.
pub fn is_same_place(a: &Finding, b: &Finding) -> bool {
    identity_of(a) == identity_of(b)
}

/// What the passes need of a finding that has no partner yet.
struct Candidate<'a> {
    position: usize,
    rate: f64,
    identity: Identity<'a>,
    /// From the file outwards.
    folders: Vec<&'a str>,
    line: Option<u32>,
    origin: (Option<String>, Option<Memory>, Measure),
    /// The nearest power of two.
    block_size: Option<u32>,
}

impl Candidate<'_> {
    fn sort_key(&self, folders: usize, fields: u8) -> impl Ord {
        (
            (fields & LINE != 0).then_some(self.line),
            (fields & BLOCK_SIZE != 0).then_some((self.origin.1, self.block_size)),
            &self.identity,
            &self.folders[..folders.min(self.folders.len())],
            (fields & ORIGIN != 0).then_some(&self.origin),
        )
    }
}

fn candidates_from(findings: &[Finding], scale: f64) -> Vec<Candidate<'_>> {
    let candidates = findings.iter().enumerate().map(|(position, finding)| Candidate {
        position,
        rate: (finding.bytes_per_epoch as f64 * scale).max(1.0),
        identity: identity_of(finding),
        folders: path_parts(finding).skip(1).take(FOLDERS_COMPARED).collect(),
        line: finding.blame.as_ref().and_then(|blame| blame.line),
        origin: (finding.allocated.as_ref().map(stable_function_name), finding.memory, finding.measure),
        block_size: finding.block_bytes.map(|bytes| (bytes as f64).log2().round() as u32),
    });
    candidates.collect()
}

#[derive(Eq, Ord, PartialEq, PartialOrd)]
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
            // A notebook's cell gets another number in every run, so its text stands in for its file.
            let file = blame.source.as_deref().map(str::trim).or(path_parts(finding).next()).or(library);
            Identity::Code { file, function: stable_function_name(blame) }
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

    #[test]
    fn tens_of_thousands_of_lines_in_one_function_keep_their_partners() {
        let lines = |moved: u32, growth: fn(u32) -> i64| -> Vec<Finding> {
            (0..30_000).map(|n| finding_at("train.py", n + moved, "step", growth(n))).collect()
        };
        for growth in [|_| 4096, |n| 4096 + i64::from(n)] {
            let (before, after) = (lines(0, growth), lines(50_000, growth));
            let pairs = match_findings(&before, &after, 1.0);
            assert!(pairs.iter().all(|(earlier, later)| earlier == later));
        }
    }

    #[test]
    fn a_cell_is_known_by_its_text_whatever_its_number() {
        let in_cell = |cell, text: &str| {
            let mut finding = finding_at(cell, 1, "<module>", 1000);
            finding.blame.as_mut().unwrap().source = Some(text.into());
            finding
        };
        let after = [in_cell("cell 3", "other()"), in_cell("cell 9", "keep()")];
        let pairs = match_findings(&[in_cell("cell 3", "keep()")], &after, 1.0);
        assert_eq!(pairs, [(None, Some(0)), (Some(0), Some(1))]);
    }
}
