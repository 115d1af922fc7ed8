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
    assert!(report.findings[0].advice[0].contains("malloc_trim"));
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
