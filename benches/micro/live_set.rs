//! Replacing a random block in live sets of growing size.

use criterion::Criterion;
use leakscan_collector::live_set::{Allocation, Blocks, Tallies};
use leakscan_protocol::{BlockHome, Chance, MemoryKind};

pub fn bench(criterion: &mut Criterion) {
    for live in [10_000u64, 100_000, 1_000_000] {
        let (mut blocks, mut tallies) = (Blocks::default(), Tallies::default());
        let (chance, home, tally) = (Chance::CERTAIN, BlockHome::Region, tallies.add(MemoryKind::Heap));
        let allocation = Allocation { size: 100, chance, home, has_header: true, tally };
        (0..live).for_each(|index| blocks.allocate(index * 112, allocation, &mut tallies));
        let mut index = 0;
        criterion.bench_function(&format!("live set/{live}"), |bencher| {
            bencher.iter(|| {
                index = (index + 7919) % live;
                blocks.free(index * 112, &mut tallies);
                blocks.allocate(index * 112, allocation, &mut tallies);
            });
        });
    }
}
