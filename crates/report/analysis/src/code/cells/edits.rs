//! Whether one text is an edit of another, and which of its lines came from which.

use foldhash::{HashMap, HashSet};

/// Lines that share this part of their words are alike.
const ALIKE: f64 = 0.5;
/// A line is compared with at most this many others, which bounds the time for a generated cell.
const LINES_COMPARED: usize = 64;

struct Line<'a> {
    /// Without its comment and white space. Empty if there is no code.
    code: String,
    /// The words before the first `=` or `(`: what it assigns to, or else what it calls.
    subject: Vec<&'a str>,
    is_assignment: bool,
    words: HashSet<&'a str>,
}

impl<'a> Line<'a> {
    fn new(text: &'a str) -> Self {
        let code = without_comment(text);
        let (subject, rest) = code.split_at(code.find(['=', '(']).unwrap_or(code.len()));
        Self {
            code: code.split_whitespace().collect(),
            subject: words_of(subject).collect(),
            is_assignment: rest.starts_with('='),
            words: words_of(code).collect(),
        }
    }

    /// From 0 to 1.
    fn likeness_to(&self, other: &Self) -> f64 {
        if self.code == other.code {
            return 1.0;
        }
        let shared = self.words.intersection(&other.words).count();
        2.0 * shared as f64 / (self.words.len() + other.words.len() + 1) as f64
    }
}

/// All numbers are one word, since trying another is the most common edit.
fn words_of(code: &str) -> impl Iterator<Item = &str> {
    let words = code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.map(|word| if word.starts_with(|c: char| c.is_ascii_digit()) { "0" } else { word })
}

fn without_comment(line: &str) -> &str {
    let (mut quote, mut characters) = (None, line.char_indices());
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None, '#') => return &line[..at],
            (None, '"' | '\'') => quote = Some(character),
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
    }
    line
}

/// The source of one execution of a cell.
pub struct Version<'a> {
    lines: Vec<Line<'a>>,
    /// The positions of the lines that have code.
    by_subject: HashMap<Vec<&'a str>, Vec<usize>>,
}

impl<'a> Version<'a> {
    pub fn new(source: &'a str) -> Self {
        let lines: Vec<_> = source.lines().map(Line::new).collect();
        let mut by_subject: HashMap<_, Vec<_>> = HashMap::default();
        for (position, line) in lines.iter().enumerate().filter(|(_, line)| !line.code.is_empty()) {
            by_subject.entry(line.subject.clone()).or_default().push(position);
        }
        Self { lines, by_subject }
    }

    fn code_lines(&self) -> f64 {
        self.by_subject.values().map(Vec::len).sum::<usize>() as f64
    }

    /// None unless it looks like an edit of `earlier`: over half of the shorter text is in both, and a
    /// quarter of the longer one. A line that keeps little but its subject counts half.
    pub fn likeness_to(&self, earlier: &Self) -> Option<f64> {
        let (mut kept, mut likeness) = (0.0, 0.0);
        for (line, origin) in self.lines.iter().zip(self.pair_by_subject(earlier)) {
            let Some(alike) = origin.map(|origin| line.likeness_to(&earlier.lines[origin])) else { continue };
            kept += if alike >= ALIKE { 1.0 } else { 0.5 };
            likeness += alike;
        }
        let (these, those) = (self.code_lines(), earlier.code_lines());
        (2.0 * kept > these.min(those) && 4.0 * kept >= these.max(those)).then(|| likeness / these.max(those))
    }

    /// For each line, the one in `earlier` that it came from. Unless the two are known to be one cell, lines
    /// that assign to different names stay apart, as they must in a cell that was copied and adapted.
    pub fn origins_in(&self, earlier: &Self, is_same_cell: bool) -> Vec<Option<usize>> {
        let mut origins = self.pair_by_subject(earlier);
        let taken: HashSet<usize> = origins.iter().flatten().copied().collect();
        let mut left: Vec<usize> = (0..earlier.lines.len()).filter(|old| !taken.contains(old)).collect();
        let mut in_place = 0;
        for (line, origin) in self.lines.iter().zip(&mut origins) {
            if origin.is_none() && !line.code.is_empty() {
                // A line that was rewritten where it stood needs only a word in common.
                let score = |old: usize| {
                    let before = &earlier.lines[old];
                    let alike = line.likeness_to(before);
                    let may_pair = is_same_cell || !(line.is_assignment && before.is_assignment);
                    (may_pair && (alike >= ALIKE || old == in_place && alike > 0.0)).then_some(alike)
                };
                *origin = take_best(&mut left, score);
            }
            in_place = origin.map_or(in_place, |old| old + 1);
            in_place += earlier.lines[in_place..].iter().take_while(|old| old.code.is_empty()).count();
        }
        origins
    }

    /// Pairs lines that have the same subject, and of those the unchanged ones first.
    fn pair_by_subject(&self, earlier: &Self) -> Vec<Option<usize>> {
        let mut origins = vec![None; self.lines.len()];
        for (subject, positions) in &self.by_subject {
            let Some(mut left) = earlier.by_subject.get(subject).cloned() else { continue };
            for least in [1.0, 0.0] {
                for &new in positions {
                    let likeness = |old: usize| self.lines[new].likeness_to(&earlier.lines[old]);
                    let score = |old| Some(likeness(old)).filter(|&alike| alike >= least);
                    origins[new] = origins[new].or_else(|| take_best(&mut left, score));
                }
            }
        }
        origins
    }
}

/// Removes and returns the first of the lines with the highest score.
fn take_best(lines: &mut Vec<usize>, score: impl Fn(usize) -> Option<f64>) -> Option<usize> {
    let scored =
        lines.iter().take(LINES_COMPARED).enumerate().filter_map(|(at, &old)| Some((at, score(old)?)));
    let (at, _) = scored.min_by(|a, b| b.1.total_cmp(&a.1))?;
    Some(lines.remove(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_edit(before: &str, after: &str) -> bool {
        Version::new(after).likeness_to(&Version::new(before)).is_some()
    }

    fn origins(before: &str, after: &str, is_same_cell: bool) -> Vec<Option<usize>> {
        Version::new(after).origins_in(&Version::new(before), is_same_cell)
    }

    #[test]
    fn edits_are_told_from_other_cells() {
        for (before, after, expected) in [
            ("x = load(1)", "x = load(20)  # more", true),
            ("x = load(1)", "import time\nx = load(1)\nprint(x)", true),
            ("x = load(1)\nkeep(x)", "x = np.ones(shape)\nkeep(x)", true),
            ("log['#1'] = f()", "log['#2'] = f()", true),
            ("x = load(1)", "y = load(1)", false),
            ("x = load(1)", "x = np.ones(shape)", false),
            ("df['a'] = f(df)", "df['b'] = f(df)", false),
            ("x = load(1)\ngc.collect()", "y = load(1)\ngc.collect()", false),
            ("show()", "a = f()\nb = g(a)\nc = h(b)\nplot(c)\nshow()", false),
            ("# nothing", "# nothing", false),
        ] {
            assert_eq!(is_edit(before, after), expected, "{before:?} {after:?}");
        }
    }

    #[test]
    fn lines_are_followed_when_they_move_or_change() {
        assert_eq!(origins("f(a)\nf(b)", "f(c)\n\nf(b)\nf(a)", false), [None, None, Some(1), Some(0)]);
        assert_eq!(origins("f()\nf()", "f()\nf()", false), [Some(0), Some(1)]);
        let rewritten = origins("go()\n\nkept.append(big())", "go()\nkept += [bytes(n)]", false);
        assert_eq!(rewritten, [Some(0), Some(2)]);
        assert_eq!(origins("x = big()", "print(other)", true), [None]);
    }

    #[test]
    fn another_variable_is_the_same_line_only_in_the_same_cell() {
        assert_eq!(origins("a = build(n)", "b = build(n)", true), [Some(0)]);
        assert_eq!(origins("a = build(n)", "b = build(n)", false), [None]);
    }
}
