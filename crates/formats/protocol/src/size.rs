//! Sizes as users write them.

/// Reads `4096`, `512k`, `1MiB`, `1.5 MB` and the like, in any letter case. As in coreutils, `k`
/// and `KiB` are 1024 and `kB` is 1000.
pub fn parse_size(text: &[u8]) -> Option<u64> {
    let text = text.trim_ascii();
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let (number, unit) = text.split_at(digits);
    let number: f64 = str::from_utf8(number).ok()?.parse().ok()?;
    let bytes = number * unit_bytes(unit.trim_ascii())? as f64;
    (bytes < u64::MAX as f64).then_some((bytes + 0.5) as u64)
}

fn unit_bytes(unit: &[u8]) -> Option<u64> {
    let is = |text: &[u8], word: &str| text.eq_ignore_ascii_case(word.as_bytes());
    if ["", "b", "byte", "bytes"].iter().any(|word| is(unit, word)) {
        return Some(1);
    }
    let (prefix, suffix) = unit.split_first()?;
    let power = b"kmgtp".iter().position(|known| *known == prefix.to_ascii_lowercase())? as u32 + 1;
    if is(suffix, "b") {
        Some(1000u64.pow(power))
    } else {
        ["", "i", "ib"].iter().any(|word| is(suffix, word)).then(|| 1024u64.pow(power))
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn reads_every_spelling() {
        let sizes = [
            ("4096", 4096),
            ("0", 0),
            (" 12 B ", 12),
            ("512k", 512 << 10),
            ("1kB", 1000),
            ("1KIB", 1024),
            ("1mib", 1 << 20),
            ("1.5 MB", 1_500_000),
            (".5G", 1 << 29),
            ("2Gi", 2 << 30),
        ];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text.as_bytes()), Some(bytes), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_size() {
        for text in ["", "MB", "-1", "1,5M", "1.2.3", "1e3", "5 parsecs", "1MiBs", "99999999P", "nan"] {
            assert_eq!(parse_size(text.as_bytes()), None, "{text}");
        }
    }
}
