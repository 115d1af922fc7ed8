//! Reading a trace of a million changes.

use criterion::{Criterion, Throughput};
use leakscan_trace::{Change, ProcessImage, ProcessSlice, Record, Site, SiteId, Slice, Trace, Writer};

const SITES: u32 = 1000;
const SLICES: u64 = 1000;

pub fn bench(criterion: &mut Criterion) {
    let slices = (0..SLICES).map(|time_ns| {
        let change = |site| Change {
            site: SiteId(site),
            bytes: (time_ns * 7919 % u64::from(site + 99)) as i64,
            ..Change::default()
        };
        let part = ProcessSlice { changes: (0..SITES).map(change).collect(), ..ProcessSlice::default() };
        Record::Slice(Slice { time_ns, marker: None, processes: vec![part] })
    });
    let sites = (0..SITES).map(|_| Record::Site(Site::default()));
    let mut writer = Writer::new(Vec::new()).unwrap();
    for record in [Record::Process(ProcessImage::default())].into_iter().chain(sites).chain(slices) {
        writer.push(&record).unwrap();
    }
    writer.flush().unwrap();
    let bytes = writer.into_inner();
    let mut group = criterion.benchmark_group("trace");
    group.throughput(Throughput::Elements(u64::from(SITES) * SLICES));
    group.bench_function("read", |bencher| bencher.iter(|| Trace::read(&bytes[..]).unwrap()));
}
