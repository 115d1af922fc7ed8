//! Growth that only the kernel sees.

use leakscan_analysis::{Cause, Report, Verdict};

use crate::recording::*;

fn causes(report: &Report) -> Vec<(Cause, i64)> {
    report.findings.iter().map(|finding| (finding.cause, finding.bytes_per_epoch)).collect()
}

#[test]
fn each_byte_of_the_kernels_growth_has_one_cause() {
    let mut job = Recording::new();
    let (site, worker) = (job.site(&["train.py:5"]), job.child(None));
    job.epochs(10, |job, _| {
        job.change(ROOT, site, MIB);
        job.charge(ROOT).freed_resident += 4 * MIB;
        job.charge(worker).copied += 3 * MIB;
        job.charge(ROOT).unattributed += 2 * MIB;
    });
    let report = job.report();

    let expected = [Cause::Fragmentation, Cause::CopyOnWrite, Cause::Unattributed, Cause::Retained];
    assert_eq!(causes(&report), expected.into_iter().zip([4, 3, 2, 1].map(|n| n * MIB)).collect::<Vec<_>>());
    assert_eq!(report.reconciliation.unwrap().kernel, report.growth.bytes_per_epoch);
    assert!(report.findings[0].advice[0].contains("other findings first"));
    assert_eq!(report.findings[1].processes, [1]);
    assert_eq!(report.processes.iter().map(|p| p.bytes_per_epoch).collect::<Vec<_>>(), [7 * MIB, 3 * MIB]);
    for row in report.timeline {
        assert_eq!(Some(row.live + row.fragmentation + row.copy_on_write + row.unattributed), row.charged);
    }
}

#[test]
fn freeing_memory_that_stays_resident_is_not_growth() {
    let mut job = Recording::new();
    job.epochs(10, |job, _| {
        job.change(ROOT, leakscan_trace::SiteId(0), -5 * MIB);
        job.charge(ROOT).freed_resident += 5 * MIB;
    });
    let report = job.report();
    assert_eq!((report.verdict, causes(&report)), (Verdict::Stable, vec![]));
}

#[test]
fn growth_that_noise_hides_in_each_part_is_still_found() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(12, |job, epoch| {
        let swing = [-30, 20, -25, 35][epoch as usize % 4] * MIB;
        job.change(ROOT, site, swing);
        job.charge(ROOT).freed_resident += 2 * MIB - swing;
    });
    let report = job.report();
    assert_eq!((report.verdict, report.growth.bytes_per_epoch), (Verdict::Growing, 2 * MIB));
}

/// A line with these sizes in MiB, in a heap that was `spare` MiB large and never shrinks.
fn in_a_heap(sizes: &[i64], spare: i64) -> Report {
    let mut job = Recording::new();
    let (site, mut live, mut heap) = (job.site(&["train.py:5"]), 0, spare);
    job.charge(ROOT).freed_resident = spare * MIB;
    job.epochs(sizes.len() as i64 + 1, |job, epoch| {
        let size = sizes.get(epoch as usize - 1).copied().unwrap_or(0);
        job.change(ROOT, site, (size - live) * MIB);
        (live, heap) = (size, heap.max(size));
        job.charge(ROOT).freed_resident = (heap - live) * MIB;
    });
    job.report()
}

#[test]
fn garbage_collected_at_odd_times_is_blamed_when_it_pushes_the_heap_up() {
    let report = in_a_heap(&[24, 48, 60, 110, 12, 72, 130, 150, 30, 160], 0);
    assert_eq!(report.verdict, Verdict::Growing);
    assert_eq!(report.findings[0].title, "train.py:5 in f");
}

#[test]
fn a_queue_within_the_heap_grows_if_it_keeps_getting_fuller() {
    assert_eq!(in_a_heap(&[0, 6, 0, 6, 12, 6, 12, 0, 18], 50).verdict, Verdict::Stable);
    assert_eq!(in_a_heap(&[0, 0, 6, 6, 12, 12, 12, 18, 18], 50).verdict, Verdict::Growing);
    assert_eq!(in_a_heap(&[2, 4, 6, 8, 10, 12, 14, 16, 18], 50).verdict, Verdict::Growing);
}

#[test]
fn what_sampling_missed_of_a_leak_is_not_fragmentation() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(10, |job, _| {
        // Over 8 epochs, this leaves a standard deviation of 1 MiB an epoch.
        let variance_added = (8 * MIB * MIB) as u64;
        job.record(
            ROOT,
            leakscan_trace::Change { site, bytes: 16 * MIB, variance_added, ..Default::default() },
        );
        job.charge(ROOT).freed_resident += 7 * MIB / 2;
    });
    assert_eq!(causes(&job.report()), [(Cause::Retained, 16 * MIB)]);
}

#[test]
fn holes_are_named_unless_the_sample_could_have_missed_that_many_blocks() {
    // A level line whose samples leave an error of about 100 KiB an epoch, as a framework's do.
    let cause_of = |bytes_per_epoch: i64| {
        let mut job = Recording::new();
        let (site, variance) = (job.site(&["train.py:5"]), (290 * KIB).pow(2) as u64);
        let sampled = leakscan_trace::Change { site, variance_added: variance, ..Default::default() };
        job.record(ROOT, leakscan_trace::Change { bytes: 10 * MIB, ..sampled });
        job.epochs(10, |job, _| {
            job.record(ROOT, leakscan_trace::Change { variance_removed: variance, ..sampled });
            job.charge(ROOT).freed_resident += bytes_per_epoch;
        });
        let finding = job.report().findings.remove(0);
        (finding.cause, finding.thin_sample)
    };
    assert_eq!(cause_of(350 * KIB), (Cause::Fragmentation, false));
    assert_eq!(cause_of(265 * KIB), (Cause::Unattributed, true));
}

#[test]
fn markers_without_the_kernels_figures_borrow_them_from_either_side() {
    let mut job = Recording::new();
    job.epochs(40, |job, epoch| {
        job.charge(ROOT).freed_resident += MIB;
        job.blind = epoch % 3 != 0;
    });
    let [(cause, rate)] = causes(&job.report())[..] else { panic!() };
    assert_eq!(cause, Cause::Fragmentation);
    assert!((rate - MIB).abs() < MIB / 20, "{rate}");
}

#[test]
fn a_batch_that_comes_and_goes_in_a_heap_that_has_warmed_up_is_stable() {
    let mut job = Recording::new();
    let (site, mut held) = (job.site(&["train.py:5"]), 0);
    job.epochs(10, |job, epoch| {
        let change = [0, 6, 6, 6, 0, 0, 0, 0, 6, 0][epoch as usize - 1] * MIB - held;
        job.change(ROOT, site, change);
        job.charge(ROOT).freed_resident += if epoch == 2 { 18 * MIB } else { 0 } - change;
        held += change;
    });
    assert_eq!(job.report().verdict, Verdict::Stable);
}
