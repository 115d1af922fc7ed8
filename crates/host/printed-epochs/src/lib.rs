//! Finds where epochs begin in a program's output, as it is written. Nothing here allocates or locks.
//!
//! A process has one [`Progress`], which knows the count. Each thread has a [`Line`] for each
//! stream, which holds the unfinished line. Both are valid when zeroed.
//!
//! ```
//! use leakscan_printed_epochs::{Line, Progress};
//!
//! let (progress, mut line) = (Progress::new(), Line::new());
//! let mut print = |text: &str| {
//!     let mut write = progress.write(&mut line, None);
//!     write.feed(text.as_bytes());
//!     write.finish().and_then(|epoch| epoch.number)
//! };
//! assert_eq!(print("Epoch "), None);
//! assert_eq!(print("1/3: 0%"), Some(1));
//! assert_eq!(print("\rEpoch 1/3: 50%"), None);
//! assert_eq!(print("\nEpoch 2/3\n"), Some(2));
//! ```
//!
//! A [`Pattern`] replaces the built-in search for the word "epoch".

#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod count;
mod detector;
mod line;
mod mention;
mod pattern;

pub use detector::{Epoch, MAX_PIECE, Progress, Write};
pub use line::Line;
pub use pattern::{Pattern, PatternError};
