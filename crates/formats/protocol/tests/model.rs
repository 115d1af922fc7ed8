//! The shared pages under loom, which tries what a processor with weak ordering may do:
//! `scripts/cargo-test --features leakscan-protocol/loom --test model`.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use leakscan_protocol::model::{self, AtomicU32};
use leakscan_protocol::{BlockGroup, HolderRequest, RequestedBlock, RunPage, RunState, WorkCounters};
use leakscan_ring::{Consumer, Cursors, MAX_BODY_WORDS, Producers, Ring};
use loom::sync::atomic::AtomicU64;
use loom::thread;

/// A page, and a ring beside it.
struct Shared<T> {
    page: Box<T>,
    cursors: Cursors,
    words: [AtomicU64; 2],
}

impl<T> Shared<T> {
    fn ring(&self) -> Ring<'_> {
        Ring::new(&self.cursors, &self.words).unwrap()
    }

    fn write_event(&self) {
        self.ring().try_write(1, 0, |_| {}).unwrap();
    }

    fn has_event(&self) -> bool {
        let mut scratch = vec![0; MAX_BODY_WORDS];
        let (scratch, take) =
            ((&mut scratch[..]).try_into().unwrap(), |_, _: &[u64]| ControlFlow::Continue(()));
        Consumer::default().drain(self.ring(), Producers::Running, scratch, take).unwrap() > 0
    }
}

/// Runs the two side by side in every way, on a zeroed page of which they use at most that many atomics.
fn race<T: 'static>(atomics: usize, prepare: fn(&T), first: fn(&Shared<T>), second: fn(&Shared<T>)) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 10 * atomics + 1000;
    builder.check(move || {
        model::begin(atomics);
        // SAFETY: the shared pages are valid when zeroed.
        let page = unsafe { Box::<T>::new_zeroed().assume_init() };
        prepare(&page);
        let shared = Arc::new(Shared { page, cursors: Cursors::default(), words: Default::default() });
        let threads = [first, second].map(|side| {
            let shared = shared.clone();
            thread::spawn(move || side(&shared))
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

const LONG_NAME: &[u8] = b"a name of three words";

#[test]
fn a_count_of_work_brings_its_name_and_its_events() {
    race::<WorkCounters>(
        8,
        |_| {},
        |host| {
            host.write_event();
            host.page.find_or_add(LONG_NAME).unwrap().1.add(1);
        },
        |collector| {
            let unit = &collector.page.units[0];
            if unit.count() > 0 {
                assert!(collector.has_event());
                assert_eq!(unit.name().unwrap().as_bytes(), LONG_NAME);
            }
        },
    );
}

#[test]
fn threads_that_name_one_unit_share_its_counter_and_see_all_of_the_name() {
    let add = |host: &Shared<WorkCounters>| {
        let (index, unit) = host.page.find_or_add(LONG_NAME).unwrap();
        assert_eq!((index, unit.name().unwrap().as_bytes()), (0, LONG_NAME));
    };
    race(8, |_| {}, add, add);
}

#[test]
fn a_collector_that_counts_a_wake_finds_the_event_that_it_was_for() {
    race::<RunPage>(
        2,
        |_| {},
        |host| {
            host.write_event();
            host.page.wake_collector();
        },
        |collector| assert!(collector.page.wake_count() == 0 || collector.has_event()),
    );
}

/// The word that the kernel changes when the collector dies.
fn owner(run: &RunPage) -> &AtomicU32 {
    // SAFETY: the mutex begins with it.
    unsafe { AtomicU32::from_ptr(run.liveness_mutex.get().cast()) }
}

#[test]
fn a_collector_that_gave_up_has_a_whole_reason_and_never_seems_killed() {
    race::<RunPage>(
        8,
        |run| owner(run).store(1, Relaxed),
        |collector| {
            collector.page.fail("no");
            collector.page.finish();
            owner(&collector.page).store(0, Release);
        },
        |host| {
            let has_finished = host.page.await_finish(Duration::ZERO);
            match host.page.state() {
                RunState::Failed => assert_eq!(host.page.failure().as_bytes(), b"no"),
                state => assert_eq!((state, has_finished), (RunState::Recording, false)),
            }
        },
    );
}

#[test]
fn a_copy_gets_the_blocks_of_its_turn_and_the_collector_the_answers() {
    const BLOCK: RequestedBlock = RequestedBlock { address: 64, size: 8, is_mapping: true };
    race::<HolderRequest>(
        1200,
        |_| {},
        |collector| {
            let mut group = BlockGroup::default();
            group[0] = BLOCK;
            collector.page.post(1, [group].into_iter());
            assert!(collector.page.await_answers(1, Duration::ZERO).is_none() || collector.has_event());
        },
        |copy| {
            if let Some(mut groups) = copy.page.await_turn(1, Duration::ZERO) {
                assert_eq!(groups.next().unwrap()[0], BLOCK);
                // An event stands in for the answers, which are plain memory that loom cannot follow.
                copy.write_event();
                copy.page.finish_turn(1);
            }
        },
    );
}
