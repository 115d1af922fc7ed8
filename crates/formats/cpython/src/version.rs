//! Which CPython this is.

/// A release series of CPython 3. Its patch releases share one layout.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Version {
    /// The 11 of 3.11.
    pub minor: u8,
    /// Built without the GIL.
    pub free_threaded: bool,
}

impl Version {
    /// Reads the text of `Py_GetVersion()`. Gives none for Python 2, and for alphas and betas, whose
    /// layouts are not yet fixed.
    pub fn parse(text: &[u8], free_threaded: bool) -> Option<Self> {
        let number = text.split(|&byte| byte == b' ').next()?.strip_prefix(b"3.")?;
        let mut parts = number.split(|&byte| byte == b'.');
        let minor = parts.next()?.iter().try_fold(0u8, |minor, &digit| {
            minor.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as u8)
        })?;
        let unfinished = parts.next()?.iter().any(|byte| matches!(byte, b'a' | b'b'));
        (!unfinished).then_some(Self { minor, free_threaded })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Layout;

    fn minor(text: &str) -> Option<u8> {
        Version::parse(text.as_bytes(), false).map(|version| version.minor)
    }

    #[test]
    fn reads_releases_and_candidates() {
        assert_eq!(minor("3.6.15 (default, Jan 1 2024)"), Some(6));
        assert_eq!(minor("3.11.0rc1 (main)"), Some(11));
        assert_eq!(minor("3.12.3+ | packaged by conda-forge"), Some(12));
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["2.7.18 (default)", "3.15.0a1 (main)", "3.14.0b2", "3.999.0", "3.x.0", "3.11", ""] {
            assert_eq!(minor(text), None, "{text}");
        }
    }

    #[test]
    fn only_listed_versions_have_a_layout() {
        let known = |minor, free_threaded| Layout::of(Version { minor, free_threaded }).is_some();
        assert!((6..=15).all(|minor| known(minor, false)) && known(13, true) && known(14, true));
        assert!(!known(5, false) && !known(16, false) && !known(15, true));
    }
}
