//! Events through the ring, on one thread.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicU64;

use criterion::{Criterion, Throughput};
use leakscan_protocol::{BlockEvent, BlockHome, Chance, RingEvent, StackId};
use leakscan_ring::{Producers, RingSet, RingSetConsumer};

const PAIRS: u64 = 4096;

pub fn bench(criterion: &mut Criterion) {
    let (cursors, words): (_, Vec<_>) =
        (Default::default(), (0..1 << 17).map(|_| AtomicU64::new(0)).collect());
    let (ring, mut consumer, mut scratch) =
        (RingSet::new(&cursors, &words, words.len()).unwrap(), RingSetConsumer::default(), [0; _]);
    let mut group = criterion.benchmark_group("ring");
    group.throughput(Throughput::Elements(2 * PAIRS)).bench_function("write and read", |bencher| {
        bencher.iter(|| {
            for address in 0..PAIRS {
                let (chance, home, stack) = (Chance::CERTAIN, BlockHome::Region, StackId(1));
                BlockEvent::Allocate { address, size: 100, chance, home, stack }.write(ring).unwrap();
                BlockEvent::Free { address }.write(ring).unwrap();
            }
            consumer.drain(ring, Producers::Running, &mut scratch, |tag, body| {
                black_box(BlockEvent::read(tag, body));
                ControlFlow::Continue(())
            })
        });
    });
}
