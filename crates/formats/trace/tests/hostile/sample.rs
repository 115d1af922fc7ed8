//! The records in `tests/data/trace-v1.bin`: every kind, and every variant within one.
//!
//! Over twelve epochs a parent keeps 3 MiB an epoch from Python, and its worker 1 MiB from C.

use leakscan_trace::*;

const MIB: i64 = 1 << 20;
const EPOCHS: u64 = 12;
const SECOND: u64 = 1_000_000_000;
const PARENT: ProcessId = ProcessId(1);
const WORKER: ProcessId = ProcessId(2);

pub fn records() -> Vec<Record> {
    let run = Run {
        recorder: "0.1.0".into(),
        started_unix_ms: 1_700_000_000_000,
        host: "node1".into(),
        directory: "/job".into(),
        mode: Mode::Fixed(4096),
        holders: true,
        limit: Some(MemoryLimit { bytes: 1 << 30, source: LimitSource::Cgroup }),
        settings: vec![("MALLOC_ARENA_MAX".into(), "2".into())],
    };
    let epochs = (1..=EPOCHS).map(|number| Record::Slice(epoch(number))).collect();
    [vec![Record::Run(run)], processes(), code(), epochs, remarks(), end()].concat()
}

fn processes() -> Vec<Record> {
    let process = |pid, command: &str, parent, origin| ProcessImage {
        pid,
        parent,
        origin,
        command: command.split(' ').map(Into::into).collect(),
        rank: Some(0),
        ..ProcessImage::default()
    };
    let worker = process(101, "python train.py", Some(PARENT), Origin::Fork);
    let mut records = vec![
        Record::Process(process(100, "sh start.sh", None, Origin::Spawn)),
        Record::Exit(Exit { process: ProcessId(0), time_ns: 0, status: ExitStatus::Replaced }),
        Record::Process(process(100, "python train.py", None, Origin::Exec(ProcessId(0)))),
        Record::Process(ProcessImage { allocator: Some("libjemalloc.so.2".into()), ..worker }),
    ];
    let reasons = [Untraced::Static, Untraced::Privileged, Untraced::EnvironmentCleared, Untraced::Unknown];
    for (reason, id) in reasons.into_iter().zip(3..) {
        let helper = process(100 + id, "helper", Some(PARENT), Origin::Spawn);
        records.push(Record::Process(ProcessImage { untraced: Some(reason), ..helper }));
        records.push(Record::Exit(Exit { process: ProcessId(id), time_ns: 0, status: ExitStatus::Unknown }));
    }
    records
}

fn code() -> Vec<Record> {
    let symbol = |function: &str, file: &str, line| Symbol {
        function: function.into(),
        file: Some(file.into()),
        line: Some(line),
    };
    let node = |caller: Option<u32>, location| {
        Record::Node(Node { caller: caller.map(NodeId), location: LocationId(location) })
    };
    let site = |node, memory| Site { stack: Some(NodeId(node)), memory, ..Site::default() };
    let thread = Some(Thread { name: "decoder".into(), started_by: Some(NodeId(0)) });
    let mut records = vec![
        Record::Module(Module { path: "/job/libdecode.so".into(), build_id: vec![0xab; 20] }),
        Record::Location(Location::Python(symbol("batches", "/job/train.py", 52))),
        Record::Location(Location::Native { module: Some(ModuleId(0)), address: 0x1234 }),
        Record::Location(Location::Native { module: None, address: 0x7000_0000 }),
        Record::Symbols(
            LocationId(1),
            vec![symbol("grow", "/job/decode.c", 7), symbol("decode", "/job/decode.c", 30)],
        ),
        node(None, 0),
        node(None, 2),
        node(Some(1), 1),
        Record::Site(site(0, MemoryKind::Heap)),
        Record::Site(Site { thread, ..site(2, MemoryKind::Heap) }),
        Record::Site(Site { touched_later: true, ..site(1, MemoryKind::Mapping) }),
    ];
    let others = [MemoryKind::Python, MemoryKind::ThreadStack, MemoryKind::Pinned, MemoryKind::Registered];
    records.extend(others.map(|memory| Record::Site(site(1, memory))));
    records
}

fn epoch(number: u64) -> Slice {
    let part = |process, site, bytes: i64| {
        let charged = (50 * MIB + bytes * number as i64) as u64;
        let kernel = KernelFigures {
            rss: charged + 4096,
            charged,
            overhead: 64,
            freed_resident: 512,
            copied: -8,
            threads: 2,
        };
        let leak = Change { site: SiteId(site), bytes, blocks: 4, ..Change::default() };
        let once = (2..7).filter(|_| number == 1).map(|site| Change {
            site: SiteId(site),
            bytes: 4096,
            blocks: 1,
            untouched: 8192,
            variance_added: 900,
            variance_removed: 800,
        });
        let changes = [leak].into_iter().chain(once).collect();
        ProcessSlice { process, teardown: false, kernel: Some(kernel), changes }
    };
    let marker =
        Marker { process: PARENT, source: EpochSource::Keras, number, label: format!("Epoch {number}") };
    let processes = vec![part(PARENT, 0, 3 * MIB), part(WORKER, 1, MIB)];
    Slice { time_ns: number * SECOND, marker: Some(marker), processes }
}

fn remarks() -> Vec<Record> {
    use EpochSource::{Api, Function, Lightning, Output, Torch, Transformers};
    let counts = [Api, Function, Lightning, Transformers, Torch, Output]
        .map(|source| Record::EpochCount(EpochCount { process: WORKER, source, count: 1 }));
    let holder = |site, state| Holder {
        process: PARENT,
        site: SiteId(site),
        time_ns: EPOCHS * SECOND,
        state: Some(state),
        examined: 8,
        agreeing: 7,
        ..Holder::default()
    };
    let holders = [
        Holder {
            path: Some("train.cache".into()),
            container: Some(Container { type_name: "dict".into(), length: Some(48) }),
            object: Some(HeldObject {
                type_name: "ndarray".into(),
                shape: Some(vec![768, 1024]),
                dtype: Some("uint8".into()),
            }),
            ..holder(0, HolderState::Reachable)
        },
        Holder { cycle: vec!["Node".into(), "list".into()], ..holder(3, HolderState::Garbage) },
        Holder { note: Some("No reference was found.".into()), ..holder(5, HolderState::Unowned) },
    ];
    let notices = [NoticeKind::Information, NoticeKind::BlameMayShift, NoticeKind::OutOfMemory]
        .map(|kind| Record::Notice(Notice { process: Some(PARENT), kind, text: format!("{kind:?}.") }));
    counts.into_iter().chain(holders.map(Record::Holder)).chain(notices).collect()
}

fn end() -> Vec<Record> {
    let time_ns = (EPOCHS + 1) * SECOND;
    let teardown = ProcessSlice { process: WORKER, teardown: true, ..ProcessSlice::default() };
    vec![
        Record::Slice(Slice { time_ns, marker: None, processes: vec![teardown] }),
        Record::Exit(Exit { process: WORKER, time_ns, status: ExitStatus::Code(3) }),
        Record::Exit(Exit { process: PARENT, time_ns, status: ExitStatus::Signal(9) }),
        Record::End,
    ]
}

/// The records as a file, with a chunk ending at each slice.
pub fn file(records: &[Record]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).unwrap();
    for record in records {
        writer.push(record).unwrap();
        if matches!(record, Record::Slice(_)) {
            writer.flush().unwrap();
        }
    }
    writer.flush().unwrap();
    writer.into_inner()
}
