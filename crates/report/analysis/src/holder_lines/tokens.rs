//! Splits Python, C or C++ into words and punctuation, without comments or the insides of strings.

use crate::Language;

/// Stands for every string and character.
const STRING: &str = "\"\"";

pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
    /// Its column, if it is the first on a line that does not continue the one before with a backslash.
    pub indent: Option<usize>,
}

pub fn is_word(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
}

pub fn tokenize(source: &str, language: Language) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::new(), source);
    let (mut line, mut indent) = (1, Some(0));
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest.find(end).unwrap_or(rest.len());
        let (length, text) = match first {
            '\\' if rest[1..].starts_with(['\n', '\r']) => ((until("\n") + 1).min(rest.len()), None),
            '#' => (until("\n"), None),
            '/' if language == Language::Native && rest.starts_with("//") => (until("\n"), None),
            '/' if language == Language::Native && rest.starts_with("/*") => {
                ((until("*/") + 2).min(rest.len()), None)
            }
            '"' | '\'' => (string_length(rest, language), Some(STRING)),
            _ if first.is_whitespace() => (first.len_utf8(), None),
            _ => {
                let length = word_or_operator_length(rest, first, language);
                (length, Some(&rest[..length]))
            }
        };
        tokens.extend(text.map(|text| Token { text, line, indent: indent.take() }));
        indent = if first == '\n' { Some(0) } else { indent.map(|column| column + 1) };
        line += rest[..length].matches('\n').count() as u32;
        rest = &rest[length..];
    }
    tokens
}

fn word_or_operator_length(text: &str, first: char, language: Language) -> usize {
    // C++ may have apostrophes between digits.
    let is_c_number = first.is_ascii_digit() && language == Language::Native;
    let is_inside =
        |letter: char| letter.is_alphanumeric() || letter == '_' || (is_c_number && letter == '\'');
    if is_inside(first) {
        text.find(|letter| !is_inside(letter)).unwrap_or(text.len())
    } else if text.starts_with("->")
        || (language == Language::Native && text.starts_with("::"))
        || ("=!<>+-*/%&|^:@".contains(first) && text[1..].starts_with('='))
    {
        2
    } else {
        first.len_utf8()
    }
}

/// A string that is not closed ends with its line.
fn string_length(text: &str, language: Language) -> usize {
    let is_triple = language == Language::Python && (text.starts_with("\"\"\"") || text.starts_with("'''"));
    let quote = &text[..if is_triple { 3 } else { 1 }];
    let mut letters = text.char_indices().skip(quote.len());
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            '\n' if !is_triple => return at,
            _ if text[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    text.len()
}
