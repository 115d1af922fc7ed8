//! Finds where epochs begin in a program's output, as it is written. Nothing here allocates or locks.
//!
//! A process has one [`EpochDetector`], which knows the count. Each thread has a [`LineBuffer`] for each
//! stream, which holds the unfinished line. Both are valid when zeroed.
//!
//! ```
//! use leakscan_printed_epochs::{EpochDetector, LineBuffer};
//!
//! let (detector, mut line) = (EpochDetector::new(), LineBuffer::new());
//! let mut print = |text: &str| {
//!     let mut write = detector.write(&mut line, None);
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

mod case;
mod count;
mod detector;
mod line;
mod mention;
mod pattern;

pub use detector::{Epoch, EpochDetector, MAX_PIECE, PrintCall};
pub use line::LineBuffer;
pub use pattern::{Pattern, PatternError};
