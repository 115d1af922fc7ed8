//! Gives the scan for C and C++ holders what the collector knows of a process.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use leakscan_native_holders::{Group, Heap, Request, ThreadPlace};
use leakscan_trace::Holder;

use super::look::{Answer, Look};
use crate::host::Image;
use crate::live_set::LiveBlock;
use crate::system::headroom::Headroom;
use crate::system::procfs;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_TABLE_BYTES: u64 = 512 << 20;
const MAX_THREADS: usize = 4096;

/// What the scan needs beside the groups.
pub struct NativeFacts {
    host_pid: u32,
    /// The shim's tables.
    own_memory: Vec<Range<u64>>,
    /// None if glibc's headers say it better.
    heap: Option<Vec<Range<u64>>>,
    has_every_block: bool,
    mappings: Vec<Range<u64>>,
    max_bytes: u64,
}

impl NativeFacts {
    /// `is_exact` says that every allocation since the program began was recorded.
    pub fn new(host_pid: u32, image: &Image, is_exact: bool, room: Option<Headroom>) -> Self {
        let range = |block: LiveBlock| block.address..block.address + block.size;
        let mappings = image.mappings.live_blocks().filter(|block| !image.is_thread_stack(block.tally));
        let spare_bytes = room.map_or(u64::MAX, |room| room.free.saturating_sub(room.reserve()) / 2);
        Self {
            host_pid,
            own_memory: image.own_memory.clone(),
            heap: (!image.has_glibc_heap).then(|| image.blocks.live_blocks().map(range).collect()),
            has_every_block: is_exact,
            mappings: mappings.map(range).collect(),
            max_bytes: spare_bytes.min(MAX_TABLE_BYTES),
        }
    }
}

/// Searches the memory of that process for the groups with those indexes. Gives at most an answer for each.
pub fn scan(look: &Look, pid: u32, indexes: &[usize], is_stopped: &AtomicBool) -> Vec<Option<Answer>> {
    let group = |&index: &usize| Group {
        examined: look.groups[index].blocks.iter().map(|block| block.address).collect(),
        live: look.groups[index].live.clone(),
    };
    let known = &look.native;
    let answers = leakscan_native_holders::scan(&Request {
        folder: &procfs::path(pid, ""),
        groups: &indexes.iter().map(group).collect::<Vec<_>>(),
        threads: &copying_thread(&look.registers)
            .into_iter()
            .chain(blocked_threads(known.host_pid))
            .collect::<Vec<_>>(),
        own_memory: &known.own_memory,
        heap: match &known.heap {
            None => Heap::Glibc,
            Some(blocks) if known.has_every_block && !look.has_python => Heap::All(blocks),
            Some(blocks) => Heap::Sampled(blocks),
        },
        // In a Python process, mappings are pools, in which anything seems to point at anything.
        mappings: if look.has_python { &[] } else { &known.mappings },
        time_limit: TIME_LIMIT,
        max_bytes: known.max_bytes as usize,
        is_cancelled: is_stopped,
    });
    let convert = |found: leakscan_native_holders::Answer| {
        let owner = found.owner.filter(|_| !look.has_python).map(|owner| look.groups[indexes[owner]].site);
        let agreeing = if found.holder.state.is_some() { found.agreeing } else { u8::MAX };
        // The likelier holder is then a Python object, which this scan cannot name.
        let path = found.holder.path.filter(|_| !(look.has_python && found.strays));
        Some(Answer { agreeing, holder: Holder { native: true, owner, path, ..found.holder } })
    };
    answers.into_iter().map(convert).collect()
}

fn copying_thread(registers: &[u64]) -> Option<ThreadPlace> {
    let (&[instruction, stack_pointer], saved) = registers.split_first_chunk()?;
    Some(ThreadPlace { instruction, stack_pointer, registers: Some(saved.try_into().ok()?) })
}

/// The kernel tells where a thread waits without waking it, but not where a running one is.
fn blocked_threads(pid: u32) -> impl Iterator<Item = ThreadPlace> {
    let threads = std::fs::read_dir(procfs::path(pid, "task")).into_iter().flatten().flatten();
    threads.take(MAX_THREADS).filter_map(|thread| {
        let call = std::fs::read_to_string(thread.path().join("syscall")).ok()?;
        let mut numbers =
            call.split_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        Some(ThreadPlace { instruction: numbers.next()??, stack_pointer: numbers.next()??, registers: None })
    })
}
