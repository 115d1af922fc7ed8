//! Seeded runs of a simulated job. Its estimates are held against the exact count of the same blocks.

use std::time::Duration;

use leakscan_protocol::{LARGE_BLOCK, StackId};
use leakscan_sampler::{Budget, Candidate, Countdowns, Domain, Fate, Sample, Sampler, Sites};

const CANDIDATE_COST: Duration = Duration::from_nanos(300);
const SECOND: u64 = 1_000_000_000;
const CHURN: u64 = 1;
const LEAK: u64 = 2;

/// The blocks that a site has kept.
#[derive(Default)]
struct Kept {
    exact: f64,
    estimate: f64,
    variance: f64,
    samples: u32,
}

impl Kept {
    fn error(&self) -> f64 {
        self.estimate - self.exact
    }

    fn is_inside_its_error_bar(&self) -> bool {
        self.error().abs() <= 1.96 * self.variance.sqrt()
    }
}

struct Job {
    countdowns: Box<Countdowns>,
    budget: Box<Budget>,
    sites: Box<Sites>,
    now_ns: u64,
    /// The job's own time between two allocations.
    pause_ns: u64,
    candidates: u64,
    records: u64,
}

impl Job {
    fn new(seed: u64, pause_ns: u64) -> Self {
        // SAFETY: all three are valid when zeroed.
        let (countdowns, budget, sites): (Box<Countdowns>, _, _) = unsafe {
            (
                Box::new_zeroed().assume_init(),
                Box::new_zeroed().assume_init(),
                Box::new_zeroed().assume_init(),
            )
        };
        countdowns.seed(seed);
        Self { countdowns, budget, sites, now_ns: SECOND, pause_ns, candidates: 0, records: 0 }
    }

    fn allocate(&mut self, site: u64, size: usize) -> Option<Sample> {
        let (countdowns, domain) = (&*self.countdowns, Domain::Heap);
        self.now_ns += self.pause_ns;
        if countdowns.skips_allocation(domain, size) {
            return None;
        }
        let candidate = Candidate { domain, size, chance: countdowns.take_chance(domain, size) };
        if countdowns.effort.wants_measurement() {
            countdowns.effort.add_measurement(CANDIDATE_COST);
        }
        let (budget, sites, now_ns) = (&*self.budget, &*self.sites, self.now_ns);
        let sampler = Sampler { countdowns, budget, sites, now_ns, least_interval: 0 };
        let sample = sampler.decide(candidate, StackId::NONE.extend(site).0);
        self.candidates += 1;
        self.records += u64::from(sample.is_some());
        sample
    }

    fn churn(&mut self, site: u64, size: usize, blocks: u64) {
        for _ in 0..blocks {
            if let Some(sample) = self.allocate(site, size) {
                self.sites.note_release(sample.site);
            }
        }
    }

    fn keep(&mut self, site: u64, size: usize, kept: &mut Kept) {
        kept.exact += size as f64;
        if let Some(Sample { chance, .. }) = self.allocate(site, size) {
            kept.estimate += (size as u64 * chance.weight()) as f64;
            kept.variance += chance.variance(size as u64) as f64;
            kept.samples += 1;
        }
    }

    /// Keeps one block of that site after each run of short-lived ones of the same size.
    fn leak_in_churn(&mut self, site: u64, size: usize, blocks: u32, churn_between: u64) -> Kept {
        let mut kept = Kept::default();
        for _ in 0..blocks {
            self.churn(CHURN, size, churn_between);
            self.keep(site, size, &mut kept);
        }
        kept
    }
}

/// Requires the mean error to be within four standard errors of zero, and 95% intervals that hold the truth.
fn assert_unbiased_and_honest(runs: &[Kept]) {
    let count = runs.len() as f64;
    let mean = runs.iter().map(Kept::error).sum::<f64>() / count;
    let scatter = runs.iter().map(|run| (run.error() - mean).powi(2)).sum::<f64>() / (count - 1.0);
    assert!(scatter > 0.0, "nothing was thinned");
    assert!(mean.abs() < 4.0 * (scatter / count).sqrt(), "off by {mean} of {}", runs[0].exact);
    let claimed = runs.iter().map(|run| run.variance).sum::<f64>() / count;
    assert!((0.7..1.4).contains(&(claimed / scatter)), "claimed {claimed}, found {scatter}");
    let inside = runs.iter().filter(|run| run.is_inside_its_error_bar()).count() as f64;
    assert!(inside >= 0.9 * count, "{inside} of {count} are inside their error bars");
}

#[test]
fn a_leak_among_short_lived_blocks_of_its_size_is_estimated_without_bias() {
    let runs: Vec<Kept> =
        (0..200).map(|seed| Job::new(seed, 100).leak_in_churn(LEAK, 1000, 1000, 1000)).collect();
    assert_unbiased_and_honest(&runs);
}

#[test]
fn so_is_a_site_that_keeps_a_few_of_its_own_blocks() {
    let runs: Vec<Kept> =
        (0..200).map(|seed| Job::new(seed, 1000).leak_in_churn(CHURN, 1000, 20_000, 20)).collect();
    assert_unbiased_and_honest(&runs);
}

#[test]
fn a_site_that_was_harmless_for_an_hour_is_sampled_nearly_like_a_new_one_once_it_leaks() {
    let [old, new] = [LEAK, LEAK + 1].map(|site| {
        let run = |seed| {
            let mut job = Job::new(seed, 1000);
            for _ in 0..60 {
                job.now_ns += 60 * SECOND;
                job.churn(LEAK, 1000, 10_000);
            }
            job.churn(LEAK, 1000, 1_000_000);
            job.leak_in_churn(site, 1000, 4000, 200)
        };
        (0..200).map(run).collect::<Vec<Kept>>()
    });
    assert_unbiased_and_honest(&old);
    let samples = [old, new].map(|runs| runs.iter().map(|run| run.samples).sum::<u32>());
    assert!(3 * samples[0] > 2 * samples[1], "{samples:?}");
}

#[test]
fn churn_costs_a_small_share_of_the_time_whatever_its_size() {
    for (size, pause_ns) in [(16, 20), (1000, 100), (64 << 10, 500)] {
        let mut job = Job::new(1, pause_ns);
        job.churn(CHURN, size, 2 * SECOND / pause_ns / 4);
        let (candidates, started) = (job.candidates, job.now_ns);
        job.churn(CHURN, size, SECOND / pause_ns / 4);
        let spent = (job.candidates - candidates) * CANDIDATE_COST.as_nanos() as u64;
        let share = spent as f64 / (job.now_ns - started) as f64;
        assert!(share > 0.0 && share < 0.02, "{size} bytes: {share}");
    }
}

#[test]
fn sites_that_renew_a_pool_of_blocks_cost_little_more_than_those_that_hold_none() {
    let [alone, in_pool] = [1, 4096].map(|slots| {
        let (mut job, mut choice) = (Job::new(1, 30), StackId::NONE);
        let mut pool: Vec<Option<Sample>> = (0..slots).map(|_| None).collect();
        for _ in 0..4_000_000 {
            choice = choice.extend(1);
            let (slot, site, size) = (choice.0 as usize % slots, choice.0 >> 58, 16 << (choice.0 >> 32 & 3));
            pool[slot].take().inspect(|sample| job.sites.note_release(sample.site));
            pool[slot] = job.allocate(site, size);
        }
        job.candidates
    });
    assert!(in_pool < 2 * alone, "{in_pool} against {alone}");
}

#[test]
fn a_site_that_frees_most_of_each_batch_is_known_to_keep_the_rest() {
    let mut job = Job::new(1, 1_000_000);
    let mut run_step = || {
        let batch: Vec<Sample> = (0..200).filter_map(|_| job.allocate(LEAK, 1000)).collect();
        batch.iter().take(150).for_each(|sample| job.sites.note_release(sample.site));
        batch.iter().filter(|sample| sample.fate == Fate::Kept).count()
    };
    let known: Vec<_> = (0..20).map(|_| run_step()).collect();
    assert_eq!(known[10..], [200; 10]);
}

#[test]
fn thousands_of_sites_that_take_turns_are_all_found_to_be_short_lived() {
    let mut job = Job::new(1, 1_000_000);
    let mut count_unknown = || {
        let samples = (0..8000).filter_map(|site| {
            job.allocate(site, 1000).inspect(|sample| job.sites.note_release(sample.site))
        });
        samples.filter(|sample| sample.fate != Fate::ShortLived).count()
    };
    let unknown: Vec<_> = (0..60).map(|_| count_unknown()).collect();
    assert!(unknown[59] < 40, "{unknown:?}");
}

#[test]
fn large_blocks_are_thinned_where_they_die_and_exact_where_they_stay() {
    let mut job = Job::new(1, 2000);
    job.leak_in_churn(LEAK, 4 * LARGE_BLOCK, 100, 10_000);
    (job.candidates, job.records) = (0, 0);
    let kept = job.leak_in_churn(LEAK, 4 * LARGE_BLOCK, 100, 10_000);
    assert_eq!((kept.estimate, kept.variance), (kept.exact, 0.0));
    assert!(job.records < job.candidates / 4, "{} of {}", job.records, job.candidates);
}

#[test]
fn a_job_that_allocates_little_is_recorded_exactly() {
    let mut job = Job::new(1, 100_000);
    job.leak_in_churn(LEAK, 1000, 1000, 100);
    assert_eq!(job.records, 101_000);
}
