//! Killed producers and scribbled memory.
#![cfg(not(feature = "loom"))]

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakscan_ring::{Consumer, Corrupt, Cursors, Full, Producers, Ring};
use proptest::prelude::*;

fn memory() -> (Cursors, [AtomicU64; 16]) {
    Default::default()
}

fn tags(consumer: &mut Consumer, ring: Ring, producers: Producers) -> Result<Vec<u64>, Corrupt> {
    let mut tags = Vec::new();
    consumer.drain(ring, producers, &mut [0; _], |tag, _| {
        tags.push(tag);
        ControlFlow::Continue(())
    })?;
    Ok(tags)
}

#[test]
fn a_record_whose_writer_died_is_stepped_over() {
    for died_before_its_header in [false, true] {
        let (cursors, words) = memory();
        let (ring, mut consumer) = (Ring::new(&cursors, &words).unwrap(), Consumer::default());
        ring.try_write(1, 0, |_| {}).unwrap();
        catch_unwind(AssertUnwindSafe(|| ring.try_write(2, 3, |_| panic!("killed")))).unwrap_err();
        if died_before_its_header {
            words[1].store(0, Relaxed);
        }
        ring.try_write(3, 1, |body| body.push(9)).unwrap();
        assert_eq!(tags(&mut consumer, ring, Producers::Running), Ok(vec![1]));
        assert_eq!(tags(&mut consumer, ring, Producers::Dead), Ok(vec![3]));
        assert_eq!(consumer.blank_words(), if died_before_its_header { 4 } else { 0 });
    }
}

#[test]
fn a_full_ring_takes_records_again_once_drained() {
    let (cursors, words) = memory();
    let (ring, mut consumer) = (Ring::new(&cursors, &words).unwrap(), Consumer::default());
    for lap in 0..5 {
        ring.try_write(lap, 10, |_| {}).unwrap();
        assert_eq!(ring.try_write(9, 5, |_| {}).unwrap_err(), Full);
        assert_eq!(tags(&mut consumer, ring, Producers::Running), Ok(vec![lap]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn scribbles_never_yield_more_than_was_reserved(junk: [u64; 16], short_lengths: bool) {
        let (cursors, words) = memory();
        let ring = Ring::new(&cursors, &words).unwrap();
        ring.try_write(1, 11, |_| {}).unwrap();
        for (word, junk) in words.iter().zip(junk) {
            word.store(if short_lengths { junk & !(0x7ff << 52) } else { junk }, Relaxed);
        }
        let mut delivered = 0;
        let _ = Consumer::default().drain(ring, Producers::Dead, &mut [0; _], |_, body| {
            delivered += body.len() + 1;
            ControlFlow::Continue(())
        });
        prop_assert!(delivered <= 12);
    }
}
