//! A lock-free ring of variable-length records, from many producers to one consumer, for memory
//! that two processes share.
//!
//! A record is a tag of [`TAG_BITS`] bits and a body of words. [`Ring::try_write`] reserves room
//! with one compare-and-swap, so all records have one order, and it agrees with whatever
//! synchronizes their writers. [`Consumer::drain`] trusts nothing that it reads. A [`RingSet`]
//! spreads records that need less order over several rings, and a [`RingSetConsumer`] reads those.
//!
//! ```
//! use core::{ops::ControlFlow, sync::atomic::AtomicU64};
//! use leakscan_ring::{Consumer, Cursors, Producers, Ring, Scratch};
//!
//! let (cursors, words) = (Cursors::default(), [const { AtomicU64::new(0) }; 8]);
//! let ring = Ring::new(&cursors, &words).unwrap();
//! ring.try_write(7, 1, |body| body.push(42)).unwrap();
//!
//! let mut seen = Vec::new();
//! let mut scratch: Scratch = [0; _];
//! Consumer::default().drain(ring, Producers::Running, &mut scratch, |tag, body| {
//!     seen.push((tag, body.to_vec()));
//!     ControlFlow::Continue(())
//! })?;
//! assert_eq!(seen, [(7, vec![42])]);
//! # Ok::<(), leakscan_ring::Corrupt>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

mod consumer;
mod header;
mod ring;
mod ring_set;
mod ring_set_consumer;

#[cfg(not(feature = "loom"))]
use core::sync::atomic;

#[cfg(feature = "loom")]
use loom::sync::atomic;

pub use consumer::{Consumer, Corrupt, Producers, Scratch};
pub use header::{MAX_BODY_WORDS, TAG_BITS};
pub use ring::{Body, Cursors, Full, Ring, Written};
pub use ring_set::{LANES, Order, RingSet};
pub use ring_set_consumer::RingSetConsumer;
