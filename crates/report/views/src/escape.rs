//! Keeps names, paths, labels and command lines as text in every kind of output.

/// Shows control characters as escapes, so that they cannot move the cursor, begin a line or reorder
/// the text around them.
pub fn for_terminal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => shown.push(' '),
            _ if is_control_or_bidi(character) => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// For running text and table cells.
pub fn for_markdown(text: &str) -> String {
    let text = for_terminal(text);
    let text = text.trim();
    let mut shown = String::with_capacity(text.len());
    for (position, character) in text.char_indices() {
        let (before, after) = (&text[..position], &text[position + character.len_utf8()..]);
        match character {
            '<' => shown += "&lt;",
            '&' => shown += "&amp;",
            // GitHub finds mentions and issue numbers after it has undone escapes.
            '@' | '#' => shown.extend(['\\', character, '\u{2060}']),
            _ if is_markup(before, character, after) => shown.extend(['\\', character]),
            _ => shown.push(character),
        }
    }
    shown
}

/// Whether a character could begin emphasis, code, a link, a list, a rule, a formula or a cell.
fn is_markup(before: &str, character: char, after: &str) -> bool {
    match character {
        '\\' | '`' | '*' | '_' | '[' | ']' | '>' | '|' | '~' | '$' => true,
        '-' | '+' | '=' => before.is_empty() && !after.starts_with(|next: char| next.is_ascii_digit()),
        ':' => after.starts_with("//"),
        '.' if before.ends_with("www") => true,
        '.' | ')' => {
            !after.starts_with(|next| next != ' ') && before.bytes().all(|byte| byte.is_ascii_digit())
        }
        _ => false,
    }
}

/// A code span, for use outside tables. Empty text stays empty.
pub fn as_markdown_code(text: &str) -> String {
    let text = for_terminal(text);
    match text.split(|character| character != '`').map(str::len).max() {
        _ if text.is_empty() => text,
        Some(0) | None => format!("`{text}`"),
        Some(longest) => format!("{fence} {text} {fence}", fence = "`".repeat(longest + 1)),
    }
}

/// For XML text and quoted attributes.
pub fn for_xml(text: &str) -> String {
    for_terminal(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Escapes what JSON allows in a string but a terminal acts on. The value stays the same.
pub fn for_json(serialized: &str) -> String {
    let mut shown = String::with_capacity(serialized.len());
    for character in serialized.chars() {
        if character != '\n' && is_control_or_bidi(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

fn is_control_or_bidi(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_leaves_figures_alone_and_escapes_markup() {
        assert_eq!(for_markdown("+13.5 MiB/epoch (Keras)."), "+13.5 MiB/epoch (Keras).");
        assert_eq!(for_markdown("<b>|[a](http://b)"), r"&lt;b\>\|\[a\](http\://b)");
        assert_eq!(["- a", "1. a", "===", "    a"].map(for_markdown), [r"\- a", r"1\. a", r"\===", "a"]);
    }

    #[test]
    fn a_code_span_cannot_be_closed_from_inside() {
        assert_eq!(as_markdown_code("a``b`\n"), "``` a``b`\\n ```");
        assert_eq!(as_markdown_code("<module>"), "`<module>`");
    }
}
