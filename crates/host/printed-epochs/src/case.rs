//! Makes UTF-8 text the same in any letter case.

/// The small form of the Turkish `İ` is an `i` and this.
const DOT_ABOVE: char = '\u{307}';

/// Gives `take` the bytes of the text's first character in folded case, and returns the text after it.
/// None if the text is empty, or `take` returns none. A byte that is not UTF-8 stays as it is.
#[inline(always)]
pub(crate) fn fold_first_character(text: &[u8], mut take: impl FnMut(u8) -> Option<()>) -> Option<&[u8]> {
    let (first, rest) = text.split_first()?;
    let beyond_ascii = text.get(..first.leading_ones() as usize).filter(|encoded| encoded.len() > 1);
    let Some(character) = beyond_ascii.and_then(|encoded| str::from_utf8(encoded).ok()?.chars().next())
    else {
        return take(first.to_ascii_lowercase()).map(|()| rest);
    };
    // Going through the capital joins letters that share one, such as `σ` and `ς`, or `ß` and `ss`.
    let folded = character.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    for letter in folded.filter(|&letter| letter != DOT_ABOVE || letter == character) {
        letter.encode_utf8(&mut [0; 4]).bytes().try_for_each(&mut take)?;
    }
    text.get(character.len_utf8()..)
}
