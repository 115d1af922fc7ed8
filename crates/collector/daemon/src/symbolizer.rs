//! Resolves addresses on a thread of its own, since a large library takes longer than a ring lasts.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender, unbounded};
use leakscan_symbols::Resolver;
use leakscan_trace::{LocationId, Module, ModuleId, Record};

#[derive(Default)]
struct Batch {
    /// Those with the next ids, and when each was first seen.
    modules: Vec<(Module, SystemTime)>,
    addresses: Vec<(LocationId, ModuleId, u64)>,
}

pub struct Symbolizer {
    batch: Batch,
    requests: Option<Sender<Batch>>,
    results: Receiver<Record>,
}

impl Symbolizer {
    /// `root_folder` is where the job's files are, if not at their own paths.
    pub fn start(root_folder: Option<PathBuf>) -> io::Result<Self> {
        let ((requests, requested), (resolved, results)) = (unbounded(), unbounded());
        std::thread::Builder::new()
            .name("symbols".into())
            .spawn(move || resolve_batches(&requested, &resolved, root_folder))?;
        Ok(Self { batch: Batch::default(), requests: Some(requests), results })
    }

    pub fn add_module(&mut self, module: Module) {
        self.batch.modules.push((module, SystemTime::now()));
    }

    pub fn add_address(&mut self, location: LocationId, module: ModuleId, address: u64) {
        self.batch.addresses.push((location, module, address));
    }

    /// Hands over what was added, and takes what is ready.
    pub fn exchange_batches(&mut self) -> impl Iterator<Item = Record> {
        if let Some(requests) = self.requests.as_ref().filter(|_| !self.batch.addresses.is_empty()) {
            let _ = requests.send(std::mem::take(&mut self.batch));
        }
        self.results.try_iter()
    }

    /// All that is ready by the deadline. A report resolves the rest.
    pub fn finish(&mut self, deadline: Instant) -> Vec<Record> {
        let mut records: Vec<_> = self.exchange_batches().collect();
        self.requests = None;
        records.extend(std::iter::from_fn(|| self.results.recv_deadline(deadline).ok()));
        records
    }
}

fn resolve_batches(requests: &Receiver<Batch>, results: &Sender<Record>, root_folder: Option<PathBuf>) {
    let (mut resolver, mut modules) =
        (root_folder.into_iter().fold(Resolver::new(), Resolver::with_root), Vec::new());
    while let Ok(first) = requests.recv() {
        let mut wanted = BTreeMap::<ModuleId, (Vec<LocationId>, Vec<u64>)>::new();
        for batch in [first].into_iter().chain(requests.try_iter()) {
            modules.extend(batch.modules);
            for (location, module, address) in batch.addresses {
                wanted.entry(module).or_default().extend([(location, address)]);
            }
        }
        for (id, (locations, addresses)) in wanted {
            let (module, seen) = &modules[id.index()];
            let symbols = resolver.resolve_as_of(module, &addresses, Some(*seen)).unwrap_or_default();
            for (location, symbols) in locations.into_iter().zip(symbols) {
                let _ = results.send(Record::Symbols(location, symbols));
            }
        }
    }
}
