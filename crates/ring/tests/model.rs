//! Every interleaving of small rings, under loom: `cargo test -p leakscan-ring --features loom --test model`.

use std::ops::ControlFlow;

use leakscan_ring::{Consumer, Cursors, MAX_BODY_WORDS, Producers, Ring};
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
