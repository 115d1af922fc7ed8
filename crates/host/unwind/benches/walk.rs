//! The cost of one walk, beside `backtrace` and `framehop`: `cargo bench -p leakscan-unwind`.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use framehop::{CacheNative, MayAllocateDuringUnwind, UnwindRegsNative, UnwinderNative};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use leakscan_unwind::{NativeStack, Registers, StackBounds, Unwinder, split_word};
use object::{Object, ObjectSection};

static UNWINDER: Unwinder = Unwinder::new();

/// Calls `body` with `frames` frames on the stack, its own included.
#[inline(never)]
fn at_depth(frames: usize, body: &mut dyn FnMut()) {
    fn depth() -> usize {
        let mut stack = Box::new(NativeStack::new());
        UNWINDER.walk(Registers::here(), StackBounds::UNKNOWN, &mut stack);
        stack.words().len()
    }
    if black_box(depth as fn() -> usize)() < frames {
        at_depth(frames, body)
    } else {
        body()
    }
    black_box(());
}

/// A `framehop` unwinder that knows the modules on `stack`.
fn framehop_for(stack: &NativeStack) -> UnwinderNative<Vec<u8>, MayAllocateDuringUnwind> {
    let mut indexes: Vec<_> = stack.words().iter().map(|&word| split_word(word).0).collect();
    indexes.sort();
    indexes.dedup();
    let mut unwinder = UnwinderNative::new();
    for module in indexes.into_iter().filter_map(|index| UNWINDER.module(index)) {
        let path = if module.name.is_empty() { "/proc/self/exe" } else { module.name.to_str().unwrap() };
        let bytes = std::fs::read(path).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let section = |name| file.section_by_name(name).unwrap();
        let range = |name| section(name).address()..section(name).address() + section(name).size();
        let sections = ExplicitModuleSectionInfo {
            text_svma: Some(range(".text")),
            eh_frame_svma: Some(range(".eh_frame")),
            eh_frame: Some(section(".eh_frame").data().unwrap().to_vec()),
            eh_frame_hdr_svma: Some(range(".eh_frame_hdr")),
            eh_frame_hdr: Some(section(".eh_frame_hdr").data().unwrap().to_vec()),
            ..Default::default()
        };
        let mapped = module.bias..module.bias + range(".text").end;
        unwinder.add_module(Module::new(path.into(), mapped, module.bias, sections));
    }
    unwinder
}

#[inline(never)]
fn compare(criterion: &mut Criterion) {
    let regs = Registers::here();
    let mut stack = Box::new(NativeStack::new());
    UNWINDER.walk(regs, StackBounds::UNKNOWN, &mut stack);
    let (frames, top) = (stack.words().len(), stack.pointers()[0]);
    let mut bounds = StackBounds { low: regs.sp, high: top + 8 };
    let mut group = criterion.benchmark_group("walk");

    group.bench_function(BenchmarkId::new("unchanged", frames), |bencher| {
        bencher.iter(|| UNWINDER.walk(black_box(regs), bounds, &mut stack));
    });
    group.bench_function(BenchmarkId::new("cached rules", frames), |bencher| {
        bencher.iter(|| {
            // With other bounds nothing is reused.
            bounds.high ^= 1;
            UNWINDER.walk(black_box(regs), bounds, &mut stack)
        });
    });
    group.bench_function(BenchmarkId::new("unknown bounds", frames), |bencher| {
        bencher.iter(|| UNWINDER.walk(black_box(regs), StackBounds::UNKNOWN, &mut stack));
    });

    let (framehop, mut cache, mut found) = (framehop_for(&stack), CacheNative::new(), Vec::new());
    group.bench_function(BenchmarkId::new("framehop", frames), |bencher| {
        bencher.iter(|| {
            // SAFETY: the address is in the live part of this thread's stack.
            let mut read =
                |at| (regs.sp..top).contains(&at).then(|| unsafe { *(at as *const u64) }).ok_or(());
            let start = UnwindRegsNative::new(regs.return_address, regs.sp, regs.fp);
            let mut walk = framehop.iter_frames(regs.return_address, start, &mut cache, &mut read);
            found.clear();
            while let Ok(Some(frame)) = walk.next() {
                found.push(frame.address());
            }
            assert_eq!(found.len(), frames);
        });
    });
    // This one starts inside criterion, so it also walks a few of criterion's frames.
    group.bench_function(BenchmarkId::new("backtrace", frames), |bencher| {
        bencher.iter(|| {
            found.clear();
            backtrace::trace(|frame| {
                found.push(frame.ip() as u64);
                true
            });
        });
    });
}

fn walks(criterion: &mut Criterion) {
    UNWINDER.init();
    for frames in [22, 200] {
        at_depth(frames, &mut || compare(criterion));
    }
}

criterion_group!(benches, walks);
criterion_main!(benches);
