//! Enums whose variants each have a word.

use core::fmt;

/// An enum without data, whose variants each have a word.
pub trait Named: Copy + PartialEq + 'static {
    /// Every variant, in order.
    const ALL: &[Self];
    /// Their words, in the same order.
    const NAMES: &[&str];

    /// Its position in [`ALL`](Self::ALL).
    fn index(self) -> usize;

    /// Its word in JSON and on the command line.
    fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }

    /// The variant with this word, in any letter case.
    fn from_name(name: &str) -> Result<Self, UnknownName> {
        let position = Self::NAMES.iter().position(|own| own.eq_ignore_ascii_case(name));
        position.map(|position| Self::ALL[position]).ok_or(UnknownName(Self::NAMES))
    }
}

/// A word that names no variant. It holds those that do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct UnknownName(&'static [&'static str]);

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let separators = core::iter::once("expected one of: ").chain(core::iter::repeat(", "));
        separators.zip(self.0).try_for_each(|(separator, name)| write!(f, "{separator}{name}"))
    }
}

impl core::error::Error for UnknownName {}

/// Declares an enum that is [`Named`], and is displayed and parsed by its words.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $type:ident { $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum $type { $($(#[$variant_meta])* $variant,)* }

        impl $crate::Named for $type {
            const ALL: &[Self] = &[$(Self::$variant),*];
            const NAMES: &[&str] = &[$($name),*];

            fn index(self) -> usize {
                self as usize
            }
        }

        impl core::fmt::Display for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
                f.pad($crate::Named::name(*self))
            }
        }

        impl core::str::FromStr for $type {
            type Err = $crate::UnknownName;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                $crate::Named::from_name(name)
            }
        }
    };
}
