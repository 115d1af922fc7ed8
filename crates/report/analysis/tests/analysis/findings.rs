//! What makes a finding, and what it says.

use leakscan_analysis::{
    HolderState, Memory as Kind, NoticeKind, Options, Report, Shape, Suppressions, Verdict,
};
use leakscan_trace::{self as trace, Change, MemoryKind, Record, Site, Thread};

use crate::recording::*;

const KERAS: &str = "/v/lib/python3.11/site-packages/keras/model.py";
const ARROW: &str = "/v/lib/python3.11/site-packages/pyarrow/libarrow.so!mi_os_alloc";

fn leak_of(bytes: i64, frames: &[&str]) -> Recording {
    let mut job = Recording::new();
    let site = job.site(frames);
    job.epochs(10, |job, _| job.change(ROOT, site, bytes));
    job
}

#[test]
fn a_leak_is_blamed_on_the_users_innermost_line_with_exactly_its_bytes() {
    let eval = "/usr/bin/python3!_PyEval_EvalFrameDefault";
    let inner = format!("{KERAS}:442");
    let frames =
        [eval, "train.py:9", eval, "train.py:52", "<leakscan>:3", &inner, "/usr/bin/python3!list_resize"];
    let report = leak_of(3 * MIB + 1, &frames).report();

    assert_eq!((report.verdict, report.exact, report.complete), (Verdict::Growing, true, true));
    assert_eq!(summary(&report.findings), [("train.py:52 in f", 3 * MIB + 1)]);
    let finding = &report.findings[0];
    assert_eq!((finding.error_bytes, finding.blocks_per_epoch, finding.minor), (0, Some(1.0), false));
    assert_eq!(finding.allocated.as_ref().unwrap().line, Some(442));
    let shown: Vec<_> = finding.stacks[0].frames.iter().map(|frame| frame.line).collect();
    assert_eq!(shown, [None, Some(442), Some(52), Some(9)]);
    assert_eq!(finding.curve.len(), report.timeline.len());
    assert_eq!(report.growth.bytes_per_hour, 3600 * (3 * MIB + 1));
    // 127 MiB at epoch 10, and 897 to go.
    assert_eq!(report.forecast.unwrap().epoch, 308);
    assert_eq!(
        report.notices.iter().map(|notice| notice.kind).collect::<Vec<_>>(),
        [NoticeKind::SuggestHolders]
    );
}

#[test]
fn only_what_would_not_matter_in_a_long_run_is_minor() {
    let report = leak_of(20 * KIB, &["train.py:5"]).report();
    assert_eq!((report.verdict, report.findings[0].minor, report.forecast), (Verdict::Stable, true, None));
    for model in [0, 100_000 * MIB] {
        let mut job = Recording::new();
        let site = job.site(&["train.py:5"]);
        job.change(ROOT, trace::SiteId(0), model);
        job.epochs(5, |job, _| job.change(ROOT, site, 100 * KIB));
        assert_eq!(job.report().verdict, Verdict::Growing);
    }
}

#[test]
fn objects_and_heap_at_a_line_are_one_finding_and_pinned_memory_is_another() {
    let mut job = Recording::new();
    let sizes = [
        (MemoryKind::Heap, 2 * MIB),
        (MemoryKind::Python, 96),
        (MemoryKind::Pinned, MIB),
        (MemoryKind::Registered, 5 * MIB),
    ];
    let sites = sizes.map(|(memory, bytes)| (job.site_of(memory, &["train.py:5"]), bytes));
    job.epochs(10, |job, _| sites.iter().for_each(|&(site, bytes)| job.change(ROOT, site, bytes)));
    let report = job.report();

    let found: Vec<_> =
        report.findings.iter().map(|f| (f.memory.unwrap(), f.bytes_per_epoch, f.block_bytes)).collect();
    assert_eq!(found, [(Kind::Heap, 2 * MIB + 96, Some(2 * MIB)), (Kind::Pinned, MIB, Some(MIB))]);
    let kinds: Vec<_> =
        report.growth_by_memory.iter().map(|k| (k.memory, k.growth.bytes_per_epoch)).collect();
    assert_eq!(kinds, [(Kind::Heap, 2 * MIB), (Kind::Python, 96), (Kind::Pinned, MIB)]);
    assert_eq!(summary(&report.registered), [("train.py:5 in f", 5 * MIB)]);
    assert_eq!(report.growth.bytes_per_epoch, 3 * MIB + 96);
}

#[test]
fn a_cache_that_fills_in_the_first_epoch_and_a_late_step_are_shown_as_settled() {
    let mut job = Recording::new();
    let (cache, step) = (job.site(&["train.py:5"]), job.site(&["train.py:6"]));
    job.epochs(10, |job, epoch| match epoch {
        1 => job.change(ROOT, cache, 500 * MIB),
        8 => job.change(ROOT, step, 50 * MIB),
        _ => {}
    });
    let report = job.report();
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Stable, 0));
    let settled: Vec<_> =
        report.settled.iter().map(|f| (f.shape, f.rise_bytes, f.settled_at_epoch)).collect();
    assert_eq!(settled, [(Shape::LevelledOff, 500 * MIB, Some(2)), (Shape::Step, 50 * MIB, Some(9))]);
}

#[test]
fn many_lines_too_small_to_tell_add_up() {
    let mut job = Recording::new();
    job.epochs(10, |job, epoch| {
        for line in 0..40 {
            let site = job.site(&[&format!("train.py:{}", 100 * epoch + line)]);
            job.change(ROOT, site, 16 * KIB);
        }
    });
    let report = job.report();
    assert_eq!(report.verdict, Verdict::Growing);
    assert_eq!(summary(&report.findings), [("320 small stacks together", 640 * KIB)]);
    assert_eq!(report.findings[0].stacks.iter().map(|stack| stack.bytes_per_epoch).sum::<i64>(), 640 * KIB);
}

#[test]
fn a_leak_shows_through_swings_beneath_the_same_line_but_a_handover_is_no_leak() {
    let beneath_fit = |other_change: fn(i64) -> i64| {
        let mut job = Recording::new();
        let [leak, other] = [1, 2].map(|line| job.site(&["train.py:5", &format!("{KERAS}:{line}")]));
        job.change(ROOT, other, 200 * MIB);
        job.epochs(12, |job, epoch| {
            job.change(ROOT, leak, MIB);
            job.change(ROOT, other, other_change(epoch));
        });
        job.report().growth.bytes_per_epoch
    };
    assert_eq!(beneath_fit(|epoch| [90, -60, 40, -70][epoch as usize % 4] * MIB), MIB);
    assert_eq!(beneath_fit(|_| -MIB), 0);
}

#[test]
fn a_line_that_gains_what_another_loses_grows_and_the_report_points_that_out() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(10, |job, _| {
        job.change(ROOT, trace::SiteId(0), -5 * MIB);
        job.change(ROOT, site, 5 * MIB);
    });
    let report = job.report();
    assert_eq!(
        (report.verdict, summary(&report.findings)),
        (Verdict::Growing, vec![("train.py:5 in f", 5 * MIB)])
    );
    assert!(
        report
            .notices
            .iter()
            .any(|notice| notice.text.contains("train.py:5 in f gains about as much as train.py:1"))
    );
}

#[test]
fn a_large_step_at_another_line_in_every_epoch_adds_up() {
    let mut job = Recording::new();
    job.epochs(10, |job, epoch| {
        let site = job.site(&[&format!("train.py:{}", 10 + epoch)]);
        job.change(ROOT, site, 20 * MIB);
    });
    assert_eq!(job.report().growth.bytes_per_epoch, 20 * MIB);
}

#[test]
fn a_pool_is_named_by_its_library_unless_the_user_mapped_it() {
    let mut job = Recording::new();
    let later = || Site { memory: MemoryKind::Mapping, touched_later: true, ..Site::default() };
    let pool = job.site_like(&["train.py:5", ARROW], later());
    let own =
        job.site_like(&["train.py:6", "/v/lib/python3.11/lib-dynload/mmap.so!new_mmap_object"], later());
    job.epochs(10, |job, _| {
        job.record(ROOT, Change { site: pool, bytes: 2 * MIB, untouched: -2 * MIB, ..Change::default() });
        job.record(ROOT, Change { site: own, bytes: MIB, untouched: -MIB, ..Change::default() });
    });
    let report = job.report();
    assert_eq!(
        summary(&report.findings),
        [("memory pool of libarrow.so", 2 * MIB), ("train.py:6 in f", MIB)]
    );
    assert_eq!(report.findings[0].blame.as_ref().unwrap().function, "mi_os_alloc");
}

#[test]
fn threads_without_the_users_code_are_named_by_their_starter() {
    let mut job = Recording::new();
    let started_by = job.stack(&["train.py:7", ARROW]);
    let sites = ["io-1", "io-2"].map(|name| {
        job.site_like(
            &[ARROW],
            Site { thread: Some(Thread { name: name.into(), started_by }), ..Site::default() },
        )
    });
    job.epochs(10, |job, _| sites.iter().for_each(|&site| job.change(ROOT, site, MIB)));
    assert_eq!(summary(&job.report().findings), [("thread io, started at train.py:7 in f", 2 * MIB)]);
}

#[test]
fn untouched_space_is_not_growth() {
    let mut job = Recording::new();
    let site = job.site(&["train.py:5"]);
    job.epochs(10, |job, _| {
        job.record(ROOT, Change { site, blocks: 1, untouched: 64 * MIB, ..Change::default() })
    });
    let report = job.report();
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Stable, 0));
    assert_eq!(summary(&report.reserved), [("train.py:5 in f", 64 * MIB)]);
}

#[test]
fn the_error_bar_comes_from_the_samples_that_changed() {
    let mut job = Recording::new();
    let sampled = |site, bytes: i64| Change {
        site,
        bytes,
        variance_added: (bytes * 64 * KIB) as u64,
        ..Change::default()
    };
    let [leak, constant] = [1, 2].map(|line| job.site(&["train.py:5", &format!("{KERAS}:{line}")]));
    job.epochs(10, |job, epoch| {
        job.record(ROOT, sampled(leak, 2 * MIB));
        job.record(ROOT, sampled(constant, if epoch == 1 { 500 * MIB } else { 0 }));
    });
    let report = job.report();
    let expected = 1.959_964 * ((16 * MIB * 64 * KIB) as f64).sqrt() / 8.0;
    assert_eq!((report.exact, report.findings[0].error_bytes), (false, expected.ceil() as i64));
}

#[test]
fn lines_under_one_caller_are_linked_and_patterns_give_advice() {
    let mut job = Recording::new();
    let compile = format!("{KERAS}:3 compile");
    let sites = [
        job.site(&["train.py:90", "train.py:80 main", "train.py:10", &compile]),
        job.site(&["train.py:90", "train.py:81 main", "train.py:20"]),
        job.site(&["train.py:90", "train.py:80 main", "train.py:11"]),
    ];
    job.epochs(10, |job, _| (0..3).for_each(|at| job.change(ROOT, sites[at], (3 - at as i64) * MIB)));
    let report = job.report();
    let [caller] = &report.common_callers[..] else { panic!("{:?}", report.common_callers) };
    assert_eq!(
        (caller.frame.line, caller.bytes_per_epoch, &caller.findings[..]),
        (Some(80), 4 * MIB, &[0, 2][..])
    );
    assert!(report.findings[0].advice[0].contains("clear_session"));
    assert!(report.findings[1].advice.is_empty());
}

#[test]
fn a_sample_of_the_graph_in_use_is_not_a_kept_graph() {
    let is_advised = |sampled_from: i64| {
        let mut job = Recording::new();
        let torch = |function: &str| format!("/v/site-packages/torch/lib/libtorch_cpu.so!{function}");
        let operation = torch("torch::autograd::VariableType::tanh");
        let [data, edges] = ["c10::alloc_cpu", "torch::autograd::collect_next_edges"]
            .map(|function| job.site(&["train.py:5", &operation, &torch(function)]));
        job.epochs(10, |job, epoch| {
            job.change(ROOT, data, MIB);
            if epoch == sampled_from {
                job.record(ROOT, Change { site: edges, bytes: 4 * KIB, blocks: 32, ..Change::default() });
            }
        });
        job.report().findings[0].advice.concat().contains("detach()")
    };
    assert_eq!([4, 8, 9].map(is_advised), [true, false, false]);
}

#[test]
fn advice_needs_its_own_evidence() {
    let advice = |frames: &[&str]| leak_of(MIB, frames).report().findings.remove(0).advice.concat();
    let torch = |function: &str| format!("/v/site-packages/torch/lib/libtorch_cpu.so!{function}");
    let (operation, data) = (torch("torch::autograd::VariableType::mm"), torch("c10::alloc_cpu"));
    let weights = "/v/site-packages/torch/nn/modules/linear.py:9 __init__";
    assert!(advice(&["train.py:5", weights, &operation, &data]).starts_with("Models"));
    assert!(advice(&["train.py:5", &torch("dnnl::impl::primitive_t::init")]).starts_with("oneDNN"));
    for innocent in [
        &["train.py:5", &operation, &data][..],
        &["train.py:5", &torch("at::native::mkldnn_convolution"), &torch("ideep::tensor::init"), &data],
        &["train.py:5", weights, "train.py:7"],
        &["train.py:5", "/v/site-packages/torch/optim/lbfgs.py:3 step", &data],
        &["train.py:5", "/v/site-packages/keras/src/ops/numpy.py:3 add"],
        &["train.py:5", "/v/site-packages/matplotlib/pyplot.py:3 imread"],
    ] {
        assert_eq!(advice(innocent), "", "{innocent:?}");
    }
}

#[test]
fn suppressed_growth_is_totalled_and_does_not_return_as_unattributed() {
    let suppressions = Suppressions::parse("leak:libarrow\nleak:nothing").unwrap();
    let report =
        leak_of(MIB, &["train.py:5", ARROW]).report_with(Options { suppressions, ..Options::default() });
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Stable, 0));
    let suppressed = report.suppressed.unwrap();
    assert_eq!((suppressed.bytes_per_epoch, suppressed.unused), (MIB, vec!["leak:nothing".to_owned()]));
}

#[test]
fn the_holder_is_the_latest_look_that_showed_something() {
    let mut job = leak_of(MIB, &["train.py:5"]);
    let look = trace::Holder { site: trace::SiteId(1), ..trace::Holder::default() };
    let container = Some(trace::Container { type_name: "dict".into(), length: Some(160) });
    let object = Some(trace::HeldObject { type_name: "ndarray".into(), ..trace::HeldObject::default() });
    for look in [
        trace::Holder { state: Some(trace::HolderState::Unowned), ..look.clone() },
        trace::Holder {
            state: Some(trace::HolderState::Reachable),
            time_ns: 1,
            container,
            object,
            ..look.clone()
        },
        trace::Holder { state: Some(trace::HolderState::Garbage), time_ns: 1, ..look.clone() },
        look,
    ] {
        job.trace.add(Record::Holder(look));
    }
    let holder = job.report().findings.remove(0).holder.unwrap();
    assert_eq!(holder.state, Some(HolderState::Reachable));
    assert_eq!(holder.summary, "dict of 160 ndarray; gc.collect() will not help");
}

#[test]
fn the_json_has_the_promised_keys_and_reads_back_from_other_releases() {
    let report = leak_of(MIB, &["train.py:5"]).report();
    let mut json = serde_json::to_value(&report).unwrap();
    assert_eq!(json["verdict"], "growing");
    assert_eq!(json["epochs"]["source"], "api");
    assert_eq!(json["processes"][0]["exit"], serde_json::json!({"code": 0}));
    assert_eq!(json["findings"][0]["cause"], "retained");
    assert_eq!(json["findings"][0]["blame"]["language"], "python");
    assert_eq!(json["findings"][0].get("holder"), Some(&serde_json::Value::Null));

    json["added later"] = 1.into();
    json.as_object_mut().unwrap().remove("timeline");
    assert_eq!(serde_json::from_value::<Report>(json).unwrap().findings, report.findings);
}
