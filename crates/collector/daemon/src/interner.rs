//! Gives modules, locations, nodes and sites their ids, and writes each once.

use std::hash::Hash;

use foldhash::HashMap;
use leakscan_trace::{
    Location, LocationId, MemoryKind, Module, ModuleId, Node, NodeId, Record, Site, SiteId,
};

use crate::symbolizer::Symbolizer;
use crate::trace_writer::TraceWriter;

pub struct Interner {
    pub writer: TraceWriter,
    pub symbolizer: Symbolizer,
    modules: HashMap<Module, u32>,
    locations: HashMap<Location, u32>,
    nodes: HashMap<Node, u32>,
    sites: HashMap<(Site, Option<NodeId>), u32>,
    /// By site.
    memory_kinds: Vec<MemoryKind>,
}

/// The item's id. `define` is called when it is new.
fn intern<T: Eq + Hash>(table: &mut HashMap<T, u32>, item: T, define: impl FnOnce(u32, &T)) -> u32 {
    let next = table.len() as u32;
    *table.entry(item).or_insert_with_key(|item| {
        define(next, item);
        next
    })
}

impl Interner {
    pub fn new(writer: TraceWriter, symbolizer: Symbolizer) -> Self {
        let (modules, locations, nodes, sites, memory_kinds) = Default::default();
        Self { writer, symbolizer, modules, locations, nodes, sites, memory_kinds }
    }

    pub fn intern_module(&mut self, module: Module) -> ModuleId {
        ModuleId(intern(&mut self.modules, module, |_, module| {
            self.symbolizer.add_module(module.clone());
            self.writer.push(Record::Module(module.clone()));
        }))
    }

    pub fn intern_location(&mut self, location: Location) -> LocationId {
        LocationId(intern(&mut self.locations, location, |id, location| {
            if let Location::Native { module: Some(module), address } = *location {
                self.symbolizer.add_address(LocationId(id), module, address);
            }
            self.writer.push(Record::Location(location.clone()));
        }))
    }

    pub fn intern_node(&mut self, node: Node) -> NodeId {
        NodeId(intern(&mut self.nodes, node, |_, node| self.writer.push(Record::Node(*node))))
    }

    /// `waiter` is the stack that waited for the site's thread.
    pub fn intern_site(&mut self, site: Site, waiter: Option<NodeId>) -> SiteId {
        SiteId(intern(&mut self.sites, (site, waiter), |id, (site, _)| {
            self.memory_kinds.push(site.memory);
            self.writer.push(Record::Site(site.clone()));
            waiter.into_iter().for_each(|stack| self.writer.push(Record::Waiter(SiteId(id), stack)));
        }))
    }

    pub fn memory_of(&self, site: SiteId) -> MemoryKind {
        self.memory_kinds[site.index()]
    }

    pub fn count_sites(&self) -> usize {
        self.sites.len()
    }

    /// Writes all so far to the file, with the symbols that are ready.
    pub fn flush(&mut self) {
        self.symbolizer.exchange_batches().for_each(|record| self.writer.push(record));
        self.writer.flush();
    }
}
