//! Walks of real stacks, compared with libgcc's.

mod support;

use std::collections::HashMap;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use leakscan_unwind::{MAX_FRAMES, NativeStack, Registers, SlotTrie, StackBounds, TriePath, split_word};
use support::arch::{FRAME_CALL, FRAME_CODE, OWN_FLAGS};
use support::{Frame, Library, Walker, both_unwinders, compile, thread_bounds, through};

/// Tests take turns, since some depend on where the next mapping will go.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn library(flags: &[&str]) -> Library {
    Library::open(&compile(tempfile::tempdir().unwrap().path(), "libframes.so", flags))
}

/// Two libraries with their code at the same offsets, and frames of different sizes.
fn twins(folder: &Path) -> [PathBuf; 2] {
    [("liba.so", "-DPADDING=200"), ("libb.so", "-DPADDING=600")]
        .map(|(name, padding)| compile(folder, name, &[padding, "-Wl,--build-id"]))
}

fn nest(frames: &[(Frame, usize)], body: &mut dyn FnMut()) {
    match frames.split_first() {
        Some((&(frame, size), rest)) => through(frame, size, &mut || nest(rest, body)),
        None => body(),
    }
}

fn random(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *state >> 33
}

#[test]
fn changing_stacks_of_awkward_frames_match_the_reference() {
    let _turn = turn();
    for flags in
        [&[][..], &["-O0"], &["-fno-omit-frame-pointer", "-Wl,--build-id=none"]].iter().chain(OWN_FLAGS)
    {
        let library = library(flags);
        let kinds = ["plain", "with_alloca", "with_alloca", "realigned"].map(|name| library.frame(name));
        for unwinder in both_unwinders() {
            let mut walker = Walker::new(unwinder);
            let (mut seed, mut reused, mut frames) = (1, 0, Vec::new());
            for _ in 0..3000 {
                // Few kinds and sizes, so that different stacks often share a frame's position.
                let pick =
                    |seed: &mut u64| (kinds[random(seed) as usize % 4], 16 * (1 + random(seed) as usize % 3));
                let at = random(&mut seed) as usize % frames.len().max(1);
                match random(&mut seed) % 4 {
                    0 if frames.len() < 8 => frames.push(pick(&mut seed)),
                    1 => _ = frames.pop(),
                    2 if !frames.is_empty() => frames[at] = pick(&mut seed),
                    _ => frames.reverse(),
                }
                nest(&frames, &mut || walker.check());
                reused += walker.unchanged;
            }
            assert!(reused > 3000 * 5);
        }
    }
}

#[test]
fn a_fingerprint_stands_for_one_stack_and_recognizes_it_again() {
    let _turn = turn();
    let innermost = (library(&["-DSAVES_FRAME_POINTER"]).frame("saves_frame_pointer"), 0);
    for flags in [&[][..], &["-O0"], &["-fno-omit-frame-pointer"]].iter().chain(OWN_FLAGS) {
        let library = library(flags);
        let kinds = ["plain", "with_alloca", "realigned"].map(|name| library.frame(name));
        let mut walker = Walker::new(both_unwinders()[0]);
        // SAFETY: it is valid when zeroed.
        let trie = unsafe { Box::<SlotTrie>::new_zeroed().assume_init() };
        let (mut seed, mut recognized, mut stacks) = (1, 0, HashMap::new());
        let mut guess = TriePath::default();
        for _ in 0..5000 {
            let depth = random(&mut seed) % 4;
            let pick = |_| (kinds[random(&mut seed) as usize % 3], 16 * (1 + random(&mut seed) as usize % 2));
            let frames: Vec<_> = (0..depth).map(pick).chain([innermost]).collect();
            nest(&frames, &mut || {
                let (regs, unwinder, bounds) = (Registers::here(), walker.unwinder, walker.bounds);
                let found = unwinder.recognize_stack(regs, bounds, &trie, guess);
                let known = found.and_then(|(print, _)| stacks.get(&print));
                guess = found.map_or(guess, |(_, path)| path);
                walker.walk(regs);
                if let Some(words) = known {
                    assert_eq!(words, walker.stack.words());
                    recognized += 1;
                } else if let Some(print) = unwinder.remember_stack(regs, bounds, &walker.stack, &trie) {
                    stacks.insert(print, walker.stack.words().to_vec());
                }
            });
        }
        assert!(recognized > 3000, "{flags:?}: {recognized}");
    }
}

#[test]
fn more_deep_stacks_are_recognized_than_would_fit_with_nodes_of_their_own() {
    const BITS: usize = 13;
    let _turn = turn();
    let innermost = (library(&["-DSAVES_FRAME_POINTER"]).frame("saves_frame_pointer"), 0);
    let kinds = [(); 2].map(|()| (library(&[]).frame("plain"), 0));
    let mut walker = Walker::new(both_unwinders()[0]);
    // SAFETY: it is valid when zeroed.
    let trie = unsafe { Box::<SlotTrie>::new_zeroed().assume_init() };
    let (mut stacks, mut walks) = (HashMap::new(), [0; 4]);
    for walks in &mut walks {
        for number in 0..1 << BITS {
            let inner = (0..BITS).map(|bit| kinds[number >> bit & 1]);
            let frames: Vec<_> = [kinds[0]; 25].into_iter().chain(inner).chain([innermost]).collect();
            nest(&frames, &mut || {
                let (regs, unwinder, bounds) = (Registers::here(), walker.unwinder, walker.bounds);
                let found = unwinder.recognize_stack(regs, bounds, &trie, TriePath::default());
                match found.and_then(|(print, _)| stacks.get(&print)) {
                    Some(known) => assert_eq!(*known, number),
                    None => {
                        *walks += 1;
                        walker.walk(regs);
                        stacks.insert(
                            unwinder.remember_stack(regs, bounds, &walker.stack, &trie).unwrap(),
                            number,
                        );
                    }
                }
            });
        }
    }
    assert!(walks[3] < walks[0] / 100, "{walks:?}");
}

#[test]
fn an_unchanged_stack_is_reused_whole() {
    let _turn = turn();
    let library = library(&[]);
    let frames = ["plain", "huge", "with_alloca", "realigned"].map(|name| (library.frame(name), 64));
    let mut walker = Walker::new(both_unwinders()[0]);
    for _ in 0..black_box(2) {
        nest(&frames, &mut || walker.check());
    }
    assert_eq!(walker.unchanged, walker.stack.words().len());
}

#[test]
fn signal_handlers_lead_back_to_the_interrupted_code() {
    let _turn = turn();
    let library = library(&[]);
    let mut walker = Walker::new(both_unwinders()[0]);
    for alternate_stack in [0, 0, 1 << 18, 1 << 18] {
        let frames = [(library.frame("with_alloca"), 32), (library.frame("in_handler"), alternate_stack)];
        nest(&frames, &mut || walker.check());
        assert_eq!(walker.unchanged, 0);
    }
}

#[test]
fn a_function_without_a_frame_leads_back_to_its_caller() {
    let _turn = turn();
    for flags in [&[][..]].iter().chain(OWN_FLAGS) {
        let mut walker = Walker::new(both_unwinders()[0]);
        through(library(flags).frame("in_fault_of_leaf"), 0, &mut || walker.check());
        assert!(walker.stack.words().len() > 8);
    }
}

#[test]
fn foreign_and_unknown_stacks_are_walked_but_not_reused() {
    let _turn = turn();
    let library = library(&[]);
    let mut walker = Walker::new(both_unwinders()[1]);
    for _ in 0..2 {
        through(library.frame("in_coroutine"), 1 << 18, &mut || walker.check());
        assert_eq!(walker.unchanged, 0);
    }
    walker.bounds = StackBounds::UNKNOWN;
    for _ in 0..2 {
        walker.check();
        assert_eq!(walker.unchanged, 0);
    }
}

#[test]
fn deep_stacks_keep_their_innermost_frames() {
    let _turn = turn();
    let plain = library(&[]).frame("plain");
    let mut walker = Walker::new(both_unwinders()[0]);
    for depth in (100..300).chain((100..300).rev()).chain([600]) {
        nest(&vec![(plain, 0); depth], &mut || walker.check());
    }
    assert_eq!(walker.stack.words().len(), MAX_FRAMES);
}

#[test]
fn code_without_tables_ends_the_walk() {
    let _turn = turn();
    // SAFETY: the code is a `Frame`, copied to a new page. Making that executable also flushes the caches.
    let jitted = unsafe {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let page =
            libc::mmap(std::ptr::null_mut(), 1, access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        page.cast::<u8>().copy_from(FRAME_CODE.as_ptr(), FRAME_CODE.len());
        libc::mprotect(page, 1, libc::PROT_READ | libc::PROT_EXEC);
        std::mem::transmute::<*mut libc::c_void, Frame>(page)
    };
    for unwinder in both_unwinders() {
        let mut walker = Walker::new(unwinder);
        through(jitted, 0, &mut || walker.check());
        assert_eq!(split_word(walker.stack.words()[0]), (0, jitted as usize as u64 + FRAME_CALL));
    }
}

#[test]
fn garbage_neither_crashes_nor_sets_errno() {
    let _turn = turn();
    let library = library(&["-O0"]);
    let code = library.frame("plain") as usize as u64;
    for unwinder in both_unwinders() {
        let mut walker = Walker::new(unwinder);
        let mut junk = [0u64; 256];
        let (base, mut seed) = (junk.as_ptr() as u64, 7);
        let mut word = || match random(&mut seed) % 8 {
            0..3 => code + random(&mut seed) % 1500,
            3..6 => base + random(&mut seed) % 2048 / 4 * 4,
            6 => random(&mut seed) << (random(&mut seed) % 34),
            _ => !(random(&mut seed) % 16),
        };
        let mut deepest = 0;
        for _ in 0..5000 {
            black_box(&mut junk).fill_with(&mut word);
            // SAFETY: this thread's own `errno`.
            unsafe { *libc::__errno_location() = 77 };
            walker.walk(Registers { return_address: word(), sp: word(), fp: word() });
            assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(77));
            deepest = deepest.max(walker.stack.words().len());
        }
        assert!(deepest > 2);
    }
}

#[test]
fn a_new_library_at_an_old_address_gets_its_own_rules_and_index() {
    let _turn = turn();
    let folder = tempfile::tempdir().unwrap();
    let paths = twins(folder.path());
    for unwinder in both_unwinders() {
        let mut walker = Walker::new(unwinder);
        let mut seen = Vec::new();
        for (round, path) in paths.iter().cycle().take(6).enumerate() {
            let library = Library::open(path);
            let plain = library.frame("plain");
            through(plain, 0, &mut || walker.check());
            let index = unwinder.module_of(plain as usize as u64);
            assert!(walker.stack.words().iter().any(|&word| split_word(word).0 == index));
            seen.push((plain as usize, index));
            // Round 3 runs before round 2's dlclose is reported done. The child of a fork never hears.
            unwinder.before_dlclose();
            library.close();
            match round {
                2 => {}
                3 => unwinder.after_fork_in_child(),
                _ => unwinder.after_dlclose(),
            }
        }
        assert!(seen.iter().all(|&(address, _)| address == seen[0].0), "the address was not reused");
        assert_eq!(seen[..4], seen[2..]);
        let [a, b] = [0, 1].map(|round| unwinder.module(seen[round].1).unwrap());
        assert_eq!([a.name.to_str().ok(), b.name.to_str().ok()], [paths[0].to_str(), paths[1].to_str()]);
        assert_ne!(a.build_id, b.build_id);
    }
}

#[test]
fn a_dlclose_that_unloads_nothing_known_keeps_the_caches() {
    let _turn = turn();
    let mut walker = Walker::new(both_unwinders()[0]);
    for _ in 0..black_box(2) {
        walker.unwinder.before_dlclose();
        walker.unwinder.after_dlclose();
        walker.check();
    }
    assert_eq!(walker.unchanged, walker.stack.words().len());
}

#[test]
fn the_main_program_has_no_name_and_the_heap_no_module() {
    let _turn = turn();
    for unwinder in both_unwinders() {
        let program = unwinder.module(unwinder.module_of(Registers::here().return_address)).unwrap();
        assert!(program.name.is_empty());
        assert_eq!(unwinder.module_of(&raw const *Box::new(0) as u64), 0);
        assert!(unwinder.module(0).is_none() && unwinder.module(u16::MAX).is_none());
    }
}

#[test]
fn threads_with_small_stacks_share_one_unwinder() {
    let _turn = turn();
    for unwinder in both_unwinders() {
        let mut stacks: Vec<_> = (0..8).map(|_| NativeStack::new()).collect();
        std::thread::scope(|scope| {
            for stack in &mut stacks {
                let walk = || unwinder.walk(Registers::here(), thread_bounds(), stack);
                std::thread::Builder::new().stack_size(20 << 10).spawn_scoped(scope, walk).unwrap();
            }
        });
        let addresses =
            |stack: &NativeStack| stack.words().iter().map(|&word| split_word(word).1).collect::<Vec<_>>();
        assert!(stacks[0].words().len() > 2);
        assert!(stacks.iter().all(|stack| addresses(stack) == addresses(&stacks[0])));
    }
}

#[test]
fn libraries_may_come_and_go_on_other_threads() {
    let _turn = turn();
    let folder = tempfile::tempdir().unwrap();
    let paths = twins(folder.path());
    for unwinder in both_unwinders() {
        let churn = |path: &Path| {
            let mut walker = Walker::new(unwinder);
            for _ in 0..500 {
                let library = Library::open(path);
                through(library.frame("plain"), 0, &mut || walker.check());
                let named = |&word: &u64| unwinder.module(split_word(word).0).unwrap().name.to_str().ok();
                assert!(walker.stack.words().iter().any(|word| named(word) == path.to_str()));
                unwinder.before_dlclose();
                library.close();
                unwinder.after_dlclose();
            }
        };
        std::thread::scope(|scope| paths.iter().for_each(|path| _ = scope.spawn(move || churn(path))));
    }
}
