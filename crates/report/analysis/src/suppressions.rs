//! Suppression files, in LeakSanitizer's syntax.

use crate::Frame;

/// Every rule is tried on every frame, so their number is bounded. It is stated in docs/ci.md.
const MOST_RULES_IN_A_FILE: usize = 10_000;

/// A line of a suppression file that is not a rule.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SuppressionError {
    /// Its number, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: String,
}

/// Rules of the form `leak:pattern`. A stack is suppressed when the function, file, `file:line` or
/// module of one of its frames contains the pattern. `*` stands for any text, `^` for the start and
/// `$` for the end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suppressions {
    patterns: Vec<String>,
}

impl Suppressions {
    /// Reads a file's text. Blank lines are skipped, and so are comments, which begin with a `#` at the
    /// start of a line or between spaces.
    pub fn parse(text: &str) -> Result<Self, SuppressionError> {
        let mut patterns = Vec::new();
        let text = text.replace("\r\n", "\n");
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            // Joining files with `cat` leaves a byte order mark at the start of any line.
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let pattern = match patterns.len() {
                MOST_RULES_IN_A_FILE => Err(format!("a file may have at most {MOST_RULES_IN_A_FILE} rules")),
                _ => parse_rule(without_comment(line)),
            };
            patterns
                .push(pattern.map_err(|problem| SuppressionError { line: index + 1, problem })?.to_owned());
        }
        let mut rules = Self::default();
        rules.extend(Self { patterns });
        Ok(rules)
    }

    /// Adds the rules of another file. A rule that is there already is not added again.
    pub fn extend(&mut self, other: Self) {
        let mut known: foldhash::HashSet<String> = self.patterns.iter().cloned().collect();
        self.patterns.extend(other.patterns.into_iter().filter(|pattern| known.insert(pattern.clone())));
    }

    /// The rules as they would be written, in order.
    pub fn rules(&self) -> impl Iterator<Item = String> {
        self.patterns.iter().map(|pattern| format!("leak:{pattern}"))
    }

    /// The positions of the rules that match a frame.
    pub fn matching(&self, frame: &Frame) -> Vec<usize> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        let place = frame.file.as_ref().zip(frame.line).map(|(file, line)| format!("{file}:{line}"));
        let names = [Some(&frame.function), frame.file.as_ref(), frame.module.as_ref()];
        let hits = |pattern: &str| {
            // Anchored, or `train.py:5` would also silence line 52.
            let at_line = |place: &String| matches(&format!("{}$", pattern.trim_end_matches('$')), place);
            names.iter().flatten().any(|name| matches(pattern, name))
                || (pattern.contains(':') && place.as_ref().is_some_and(at_line))
        };
        (0..self.patterns.len()).filter(|&rule| hits(&self.patterns[rule])).collect()
    }
}

/// A `#` without spaces around it is part of a name, as in `{lambda()#1}`.
fn without_comment(line: &str) -> &str {
    let is_comment = |&(at, _): &(usize, &str)| {
        line[..at].ends_with(char::is_whitespace)
            && !line[at + 1..].starts_with(|next: char| !next.is_whitespace())
    };
    line.match_indices('#').find(is_comment).map_or(line, |(at, _)| &line[..at])
}

fn parse_rule(line: &str) -> Result<&str, String> {
    match line
        .split_once(':')
        .map(|(kind, pattern)| (kind.trim().eq_ignore_ascii_case("leak"), pattern.trim()))
    {
        Some((true, "")) => Err("'leak:' has no pattern after it".to_owned()),
        Some((true, pattern)) => Ok(pattern),
        _ => Err(format!("expected leak:PATTERN, found {:?}", line.chars().take(60).collect::<String>())),
    }
}

/// Whether `text` contains `pattern`, with its `*`, `^` and `$`.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let (mut at_start, pattern) = pattern.strip_prefix('^').map_or((false, pattern), |rest| (true, rest));
    let (at_end, pattern) = pattern.strip_suffix('$').map_or((false, pattern), |rest| (true, rest));
    let mut rest = text;
    let mut parts = pattern.split('*').peekable();
    while let Some(part) = parts.next() {
        if at_end && parts.peek().is_none() {
            return if at_start { rest == part } else { rest.ends_with(part) };
        }
        let found = if at_start { rest.starts_with(part).then_some(0) } else { rest.find(part) };
        let Some(position) = found else { return false };
        rest = &rest[position + part.len()..];
        at_start = false;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_endings_and_spacing_change_nothing() {
        let plain = Suppressions::parse("leak:a\nleak:ns::b c\n").unwrap();
        assert_eq!(plain.rules().collect::<Vec<_>>(), ["leak:a", "leak:ns::b c"]);
        for text in [
            "\u{feff}leak:a\r\n\r\n # note\r\n\tleak : ns::b c  \r\n",
            "leak:a\rleak:ns::b c\rleak:a",
            "Leak:a  # why\nLEAK:ns::b c\t#",
        ] {
            assert_eq!(Suppressions::parse(text).unwrap(), plain);
        }
    }

    #[test]
    fn a_bad_line_is_named_by_number() {
        for bad in ["race:a", "a", "leak:", "leak:  "] {
            assert_eq!(Suppressions::parse(&format!("# x\r\n\r\n{bad}\r\n")).unwrap_err().line, 3);
        }
    }

    #[test]
    fn wildcards_and_anchors() {
        for pattern in ["bc", "^ab", "cd$", "^abcd$", "a*d", "^a*d$", "*", "^*c", "b*$"] {
            assert!(matches(pattern, "abcd"), "{pattern}");
        }
        for pattern in ["^bc", "bc$", "^abc$", "d*a", "abc*cd$"] {
            assert!(!matches(pattern, "abcd"), "{pattern}");
        }
    }

    #[test]
    fn a_line_number_matches_whole() {
        let rules = Suppressions::parse("leak:train.py:5\nleak:train.py:52\nleak:train.py$").unwrap();
        let frame = Frame { file: Some("/src/train.py".into()), line: Some(52), ..Frame::default() };
        assert_eq!(rules.matching(&frame), [1, 2]);
    }
}
