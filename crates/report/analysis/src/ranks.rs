//! The job's growth by process, by rank and by machine.

use std::collections::BTreeMap;

use crate::job::{Curve, Job};
use crate::span::Span;
use crate::{Forecast, MemoryLimit, Process, Rank};

/// A rank stands out when it grows this many times as fast as the typical other rank.
const STANDS_OUT: f64 = 2.0;

/// `rates` is each process's part of the growth, or empty if nothing was judged.
pub fn processes(job: &Job, rates: &[f64]) -> Vec<Process> {
    let mut processes = job.processes.clone();
    for own_usage in job.process_usages().filter(|own_usage| own_usage.usage.len() > 1) {
        let curve = &mut processes[own_usage.process].curve;
        curve.resize(job.rows(), 0);
        own_usage.rows().for_each(|(row, usage)| curve[row] = usage.memory().round() as i64);
    }
    processes.iter_mut().zip(rates).for_each(|(process, rate)| process.bytes_per_epoch = rate.round() as i64);
    processes
}

/// `threshold` is the rate from which the whole job is growing.
pub fn ranks(job: &Job, rates: &[f64], threshold: f64) -> Vec<Rank> {
    // A trace that has ranks also has their launcher, which belongs to none.
    let mut has_ranks = vec![false; job.summaries.len()];
    job.processes.iter().for_each(|process| has_ranks[process.run] |= process.rank.is_some());
    let key = |process: &Process| {
        (process.rank.is_some() == has_ranks[process.run]).then_some((process.rank, process.run))
    };

    let mut sums = BTreeMap::new();
    for (position, process) in job.processes.iter().enumerate() {
        if let Some(key) = key(process) {
            let sum = sums.entry(key).or_insert_with(|| (0.0, Curve::exact(vec![0.0; job.rows()])));
            sum.0 += rates.get(position).unwrap_or(&0.0);
        }
    }
    if sums.len() < 2 {
        return Vec::new();
    }
    for own_usage in job.process_usages() {
        if let Some((_, curve)) = key(&job.processes[own_usage.process]).and_then(|key| sums.get_mut(&key)) {
            own_usage.rows().for_each(|(row, usage)| curve.bytes[row] += usage.memory());
        }
    }
    let mut sorted: Vec<f64> = sums.values().map(|sum| sum.0).collect();
    sorted.sort_by(f64::total_cmp);
    let far_above = (STANDS_OUT * sorted[(sorted.len() - 1) / 2]).max(threshold / sorted.len() as f64);
    let rank = |((rank, run), (rate, curve)): ((Option<u32>, usize), (f64, Curve))| Rank {
        rank,
        run,
        bytes_per_epoch: rate.round() as i64,
        stands_out: rate > far_above,
        curve: curve.rounded(),
    };
    sums.into_iter().map(rank).collect()
}

/// Each machine's limit. Traces from one machine share it.
fn machines(job: &Job) -> BTreeMap<&str, MemoryLimit> {
    job.summaries.iter().filter_map(|summary| Some((summary.run.host.as_str(), summary.limit?))).collect()
}

pub fn limit(job: &Job) -> Option<MemoryLimit> {
    machines(job)
        .into_values()
        .reduce(|sum, limit| MemoryLimit { bytes: sum.bytes.saturating_add(limit.bytes), ..sum })
}

/// While the job runs, the traces that have ended hold nothing.
pub fn limit_used(job: &Job) -> Option<f64> {
    let (mut held, is_running) = (BTreeMap::<&str, f64>::new(), job.is_running());
    for summary in job.summaries.iter().filter(|summary| summary.run.running == is_running) {
        *held.entry(&summary.run.host).or_default() += summary.end.map_or(0.0, |end| end.level.memory);
    }
    let part = |(host, limit): (&str, MemoryLimit)| Some(held.get(host)? / limit.bytes.max(1) as f64);
    machines(job).into_iter().filter_map(part).reduce(f64::max).map(|part| (part * 1e4).round() / 1e4)
}

/// When the first machine reaches its limit, if each process keeps its rate.
pub fn forecast(span: Span, rates: &[f64], relative_error: f64) -> Option<Forecast> {
    let job = span.job;
    let host = |process: usize| job.summaries[job.processes[process].run].run.host.as_str();
    let mut loads = BTreeMap::<&str, (f64, f64)>::new();
    rates.iter().enumerate().for_each(|(process, rate)| loads.entry(host(process)).or_default().1 += rate);
    for own_usage in job.process_usages() {
        let at_end = own_usage.rows().last().filter(|(row, _)| row + 1 == job.rows());
        loads.entry(host(own_usage.process)).or_default().0 +=
            at_end.map_or(0.0, |(_, usage)| usage.memory());
    }
    // The kernel kills at the peak.
    for summary in &job.summaries {
        let above_floor = summary.grid.rows.last().map_or(0.0, |row| row.above_floor);
        loads.entry(&summary.run.host).or_default().0 += above_floor;
    }
    let epochs_left = machines(job).into_iter().filter_map(|(host, limit)| {
        let &(used, rate) = loads.get(host).filter(|load| load.1 > 0.0)?;
        Some((((limit.bytes as f64 - used) / rate).max(0.0), host, limit))
    });
    let (epochs, host, limit) = epochs_left.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let (last, seconds_left) = (span.ends().1, epochs * span.seconds_per_epoch());
    Some(Forecast {
        limit_bytes: limit.bytes,
        host: host.to_owned(),
        epoch: (last.position + epochs) as u64,
        work: job.grid.unit.as_ref().map(|_| (last.work as f64 + epochs * span.work_per_epoch()) as u64),
        seconds: last.seconds + seconds_left,
        seconds_left,
        relative_error,
    })
}
