//! A trace at a limit is read, and one past it is refused in little memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use leakscan_trace::*;

use crate::{framing, sample};

const MEMORY_CAP: isize = 384 << 20;

thread_local! {
    /// The bytes that this thread holds, and the most that it has.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let (held, peak) = HELD.get();
    HELD.set((held + change, peak.max(held + change)));
}

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the contract is the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the contract is the caller's.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The limit or the damage that stops the reader, if any does.
fn refusal(file: &[u8]) -> Option<&'static str> {
    HELD.set((0, 0));
    let read = Trace::read(file);
    assert!(HELD.get().1 < MEMORY_CAP, "{} bytes of file took {} MiB", file.len(), HELD.get().1 >> 20);
    match read.map(|trace| trace.ending) {
        Ok(Ending::Damaged { cause, .. }) | Err(ReadError::OverLimit(cause)) => Some(cause),
        other => other.map(|_| None).unwrap(),
    }
}

fn assert_limit(name: &str, limit: usize, records: impl Fn(usize) -> Vec<Record>) {
    assert_eq!(refusal(&sample::file(&records(limit))), None);
    assert_eq!(refusal(&sample::file(&records(limit + 1))), Some(name));
}

fn process(command: Vec<String>) -> Record {
    Record::Process(ProcessImage { command, ..ProcessImage::default() })
}

fn location() -> Record {
    Record::Location(Location::Native { module: None, address: 0 })
}

fn slice(changes: Vec<Change>) -> Record {
    let processes = vec![ProcessSlice { changes, ..ProcessSlice::default() }];
    Record::Slice(Slice { processes, ..Slice::default() })
}

#[test]
fn each_limit_is_where_it_is_stated() {
    assert_limit("string length", limits::STRING_BYTES, |bytes| vec![process(vec!["x".repeat(bytes)])]);
    assert_limit("list length", limits::LIST_ITEMS, |words| vec![process(vec![String::new(); words])]);
    assert_limit("inlined calls", limits::INLINE_DEPTH, |depth| {
        vec![location(), Record::Symbols(LocationId(0), vec![Symbol::default(); depth])]
    });
    assert_limit("stack depth", limits::STACK_DEPTH.into(), |depth| {
        let node =
            |id: u32| Record::Node(Node { caller: id.checked_sub(1).map(NodeId), location: LocationId(0) });
        [location()].into_iter().chain((0..depth as u32).map(node)).collect()
    });
    assert_limit("byte counts", limits::AMOUNT as usize, |bytes| {
        let change = Change { bytes: bytes as i64, ..Change::default() };
        vec![process(vec![]), Record::Site(Site::default()), slice(vec![change])]
    });
}

#[test]
fn a_chunk_is_not_believed_about_its_size() {
    let huge = u32::MAX as usize;
    assert_eq!(refusal(&framing::file_with(huge, 1, b"")), Some("chunk size"));
    assert_eq!(refusal(&framing::file_with(1, huge, b"x")), Some("chunk size"));
    let bomb = zstd::bulk::compress(&vec![0; 4 * limits::CHUNK_BYTES], 1).unwrap();
    assert_eq!(refusal(&framing::file_with(bomb.len(), 100, &bomb)), Some("a chunk cannot be unpacked"));
}

#[test]
fn many_small_records_do_not_fill_the_memory() {
    let one = sample::file(&[location()]);
    let file = framing::file_of(&framing::records_of(&one).repeat(200_000));
    let chunks = file[16..].repeat(1000);
    assert_eq!(refusal(&[&file[..16], &chunks].concat()), Some("its size in memory"));
}

#[test]
fn one_record_with_a_long_list_does_not_fill_the_memory() {
    // The fields before each list that a record has. Zeros are valid items of all of them.
    let (run, command, symbols, parts) = (&[0; 8][..], &[1, 0, 0, 0, 0][..], &[5, 0][..], &[8, 0, 0][..]);
    let (changes, cycle) = (&[8, 0, 0, 1, 0, 0, 0][..], &[10, 0, 0, 0, 0, 0, 0, 0][..]);
    let shape = &[10, 0, 0, 0, 0, 0, 0, 1, 0, 1][..];
    for start in [run, command, symbols, parts, changes, cycle, shape] {
        let zeros = vec![0; limits::CHUNK_BYTES - 100];
        let record = [start, &[0xff, 0xff, 0xff, 0x07], &zeros].concat();
        let length =
            [0, 7, 14, 21].map(|shift| (record.len() >> shift) as u8 & 0x7f | u8::from(shift < 21) << 7);
        let file = framing::file_of(&[&length[..], &record].concat());
        assert_eq!(refusal(&file), Some("a record is malformed"), "{start:?}");
    }
}
