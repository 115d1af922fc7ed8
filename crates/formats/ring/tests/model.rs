//! Every interleaving of small rings, under loom: `cargo test -p leakscan-ring --features loom --test model`.

use std::ops::ControlFlow;

use leakscan_ring::{
    Consumer, Cursors, LANES, MAX_BODY_WORDS, Order, Producers, Ring, RingSet, RingSetConsumer,
};
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use loom::thread;

struct Memory(Cursors, Vec<AtomicU64>);

impl Memory {
    fn new(words: usize) -> Arc<Self> {
        Arc::new(Self(Cursors::default(), (0..words).map(|_| AtomicU64::new(0)).collect()))
    }

    fn ring(&self) -> Ring<'_> {
        Ring::new(&self.0, &self.1).unwrap()
    }

    fn write(&self, tag: u64) -> bool {
        self.ring().try_write(tag, 1, |body| body.push(tag * 100)).is_ok()
    }

    fn drain(&self, consumer: &mut Consumer, tags: &mut Vec<u64>) {
        let mut scratch = vec![0; MAX_BODY_WORDS];
        let take = |tag, body: &[u64]| {
            assert_eq!(body, [tag * 100], "a body was torn or stale");
            tags.push(tag);
            ControlFlow::Continue(())
        };
        consumer
            .drain(self.ring(), Producers::Running, (&mut scratch[..]).try_into().unwrap(), take)
            .unwrap();
    }
}

/// Drains once while the producers run and once after. Returns what they wrote and what was read.
fn race(memory: &Memory, producers: Vec<thread::JoinHandle<Vec<u64>>>) -> (Vec<u64>, Vec<u64>) {
    let (mut consumer, mut read) = (Consumer::default(), Vec::new());
    memory.drain(&mut consumer, &mut read);
    let written = producers.into_iter().flat_map(|producer| producer.join().unwrap()).collect();
    memory.drain(&mut consumer, &mut read);
    (written, read)
}

fn producer(memory: &Arc<Memory>, tags: &'static [u64]) -> thread::JoinHandle<Vec<u64>> {
    let memory = memory.clone();
    thread::spawn(move || tags.iter().copied().filter(|&tag| memory.write(tag)).collect())
}

#[test]
fn two_producers_lose_and_tear_nothing() {
    loom::model(|| {
        let memory = Memory::new(4);
        let (written, mut read) = race(&memory, vec![producer(&memory, &[1]), producer(&memory, &[2])]);
        read.sort_unstable();
        assert_eq!((written, read), (vec![1, 2], vec![1, 2]));
    });
}

#[test]
fn reused_words_keep_their_new_record() {
    loom::model(|| {
        let memory = Memory::new(2);
        assert!(memory.write(1));
        let (written, read) = race(&memory, vec![producer(&memory, &[2, 3])]);
        assert_eq!(read, [&[1], &written[..]].concat());
    });
}

/// A free is logged before the real call, and the allocation that reuses its address after.
#[test]
fn order_follows_the_allocators_synchronization() {
    loom::model(|| {
        let (memory, released) = (Memory::new(4), Arc::new(AtomicBool::new(false)));
        let (freeing, allocating) = ((memory.clone(), released.clone()), (memory.clone(), released));
        let free = thread::spawn(move || {
            assert!(freeing.0.write(1));
            freeing.1.store(true, Ordering::Release);
            vec![1]
        });
        let allocate = thread::spawn(move || {
            let reused = allocating.1.load(Ordering::Acquire) && allocating.0.write(2);
            if reused { vec![2] } else { vec![] }
        });
        let (written, read) = race(&memory, vec![free, allocate]);
        assert_eq!(read, written);
    });
}

/// The second producer writes only if it sees that the first has, so the second record must be read last.
fn hand_over(first: Order, second: Order) {
    const RING_WORDS: usize = 32;
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let words: Vec<_> = (0..(1 + LANES) * RING_WORDS).map(|_| AtomicU64::new(0)).collect();
        let memory = Arc::new((<[Cursors; 1 + LANES]>::default(), words, AtomicBool::new(false)));
        let producer = |order, tag| {
            let memory = memory.clone();
            thread::spawn(move || {
                let is_turn = tag == 1 || memory.2.load(Ordering::Acquire);
                if is_turn {
                    RingSet::new(&memory.0, &memory.1, RING_WORDS)
                        .unwrap()
                        .try_write(order, tag, 0, |_| {})
                        .unwrap();
                    memory.2.store(true, Ordering::Release);
                }
                is_turn.then_some(tag)
            })
        };
        let producers = [producer(first, 1), producer(second, 2)];
        let (mut consumer, mut read, mut scratch) =
            (RingSetConsumer::default(), Vec::new(), vec![0; MAX_BODY_WORDS]);
        let mut drain = || {
            let rings = RingSet::new(&memory.0, &memory.1, RING_WORDS).unwrap();
            let take = |tag, _: &[u64]| {
                read.push(tag);
                ControlFlow::Continue(())
            };
            consumer.drain(rings, Producers::Running, (&mut scratch[..]).try_into().unwrap(), take).unwrap();
        };
        drain();
        let written: Vec<_> = producers.into_iter().filter_map(|producer| producer.join().unwrap()).collect();
        drain();
        assert_eq!(read, written);
    });
}

#[test]
fn a_lane_waits_for_the_definition_that_it_uses() {
    hand_over(Order::Loose, Order::Keyed(3));
}

#[test]
fn a_marker_waits_for_the_lanes() {
    hand_over(Order::Keyed(3), Order::Total);
}

#[test]
fn the_lanes_wait_for_a_marker() {
    hand_over(Order::Total, Order::Keyed(3));
}
