//! The order in which a ring set's records are read.
#![cfg(not(feature = "loom"))]

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakscan_ring::{Corrupt, Cursors, LANES, Order, Producers, RingSet, RingSetConsumer};
use proptest::prelude::*;

const RING_WORDS: usize = 64;

fn memory(rings: usize) -> ([Cursors; 1 + LANES], Vec<AtomicU64>) {
    (Default::default(), (0..rings * RING_WORDS).map(|_| AtomicU64::new(0)).collect())
}

fn tags(
    consumer: &mut RingSetConsumer,
    rings: RingSet,
    producers: Producers,
    most: usize,
) -> Result<Vec<u64>, Corrupt> {
    let mut tags = Vec::new();
    consumer.drain(rings, producers, &mut [0; _], |tag, _| {
        tags.push(tag);
        if tags.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(tags)
}

#[test]
fn an_unfinished_record_in_a_lane_holds_back_what_must_follow_it() {
    let (cursors, words) = memory(1 + LANES);
    let (rings, mut consumer) =
        (RingSet::new(&cursors, &words, RING_WORDS).unwrap(), RingSetConsumer::default());
    catch_unwind(AssertUnwindSafe(|| rings.try_write(Order::Keyed(0), 1, 2, |_| panic!("killed"))))
        .unwrap_err();
    for (order, tag) in [(Order::Keyed(0), 2), (Order::Keyed(1), 3), (Order::Total, 4), (Order::Keyed(1), 5)]
    {
        rings.try_write(order, tag, 0, |_| {}).unwrap();
    }
    assert_eq!(tags(&mut consumer, rings, Producers::Running, 9), Ok(vec![3]));
    assert_eq!(tags(&mut consumer, rings, Producers::Running, 9), Ok(vec![]));
    assert_eq!(tags(&mut consumer, rings, Producers::Dead, 9), Ok(vec![2, 4, 5]));
}

#[test]
fn a_fence_beyond_a_lanes_end_is_corrupt() {
    let (cursors, words) = memory(1 + LANES);
    let rings = RingSet::new(&cursors, &words, RING_WORDS).unwrap();
    rings.try_write(Order::Total, 1, 0, |_| {}).unwrap();
    words[1].store(5, Relaxed);
    assert_eq!(tags(&mut RingSetConsumer::default(), rings, Producers::Dead, 9), Err(Corrupt));
}

fn must_follow(later: Order, earlier: Order) -> bool {
    match (later, earlier) {
        (Order::Keyed(key), Order::Keyed(other)) => key == other,
        (Order::Loose, Order::Keyed(_)) => false,
        _ => true,
    }
}

fn orders() -> impl Strategy<Value = Order> {
    prop_oneof![1 => Just(Order::Total), 1 => Just(Order::Loose), 4 => (0..10u32).prop_map(Order::Keyed)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// Each step writes a record, and then may read a few.
    #[test]
    fn every_record_is_read_once_and_after_what_it_must_follow(
        steps in prop::collection::vec((orders(), prop::option::weighted(0.2, 1..6usize)), 0..300),
        has_lanes: bool,
    ) {
        let (cursors, words) = memory(if has_lanes { 1 + LANES } else { 1 });
        let (rings, mut consumer) = (RingSet::new(&cursors, &words, RING_WORDS).unwrap(), RingSetConsumer::default());
        let mut read = Vec::new();
        for ((order, most), tag) in steps.iter().zip(0..) {
            while rings.try_write(*order, tag, 1, |body| body.push(0)).is_err() {
                read.extend(tags(&mut consumer, rings, Producers::Running, 3).unwrap());
            }
            read.extend(most.iter().flat_map(|most| tags(&mut consumer, rings, Producers::Running, *most).unwrap()));
        }
        read.extend(tags(&mut consumer, rings, Producers::Running, usize::MAX).unwrap());
        for (position, &tag) in read.iter().enumerate() {
            let overtaken = read[position..].iter().filter(|other| **other < tag);
            prop_assert!(!overtaken.into_iter().any(|other| must_follow(steps[tag as usize].0, steps[*other as usize].0)));
        }
        read.sort_unstable();
        prop_assert_eq!(read, (0..steps.len() as u64).collect::<Vec<_>>());
    }
}
