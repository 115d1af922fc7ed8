//! Puts a chain of pointers into the words of the source.

mod classes;
mod fields;
mod path;
mod standard_library;
mod variables;

use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use leakscan_symbols::{DataNames, Type, TypeId};
pub use path::{Hop, Path, Step};

use crate::process::Process;
use classes::Class;

/// Each keeps a file open, and tables of some megabytes.
const MAX_OPEN_MODULES: usize = 8;

/// A type of a module, which is given by its place in the process's list.
#[derive(Clone, Copy, Debug, PartialEq)]
struct ModuleType {
    module: usize,
    id: TypeId,
}

pub struct Namer<'a> {
    process: &'a Process,
    deadline: Instant,
    modules: HashMap<usize, Option<DataNames>>,
    /// By the address of the vtable.
    classes: HashMap<u64, Option<Rc<Class>>>,
}

impl<'a> Namer<'a> {
    pub fn new(process: &'a Process, deadline: Instant) -> Self {
        Self { process, deadline, modules: HashMap::default(), classes: HashMap::default() }
    }

    fn names(&mut self, index: usize) -> Option<&mut DataNames> {
        if self.modules.len() >= MAX_OPEN_MODULES && !self.modules.contains_key(&index) {
            self.modules.retain(|&open, _| self.process.modules[open].is_program);
        }
        let module = &self.process.modules[index];
        self.modules
            .entry(index)
            .or_insert_with(|| DataNames::open(&module.path, &module.first_bytes, self.deadline))
            .as_mut()
    }

    fn describe(&mut self, of: ModuleType) -> Option<Rc<Type>> {
        self.names(of.module)?.describe(of.id)
    }

    fn size_of(&mut self, of: ModuleType) -> u64 {
        self.describe(of).map_or(0, |found| found.size)
    }
}

/// A name as a report shows it: without template arguments, and of bounded length.
fn short_name(name: &str) -> String {
    const MAX_BYTES: usize = 100;
    let name = name.replace("(anonymous namespace)::", "");
    // `shorten` takes a name without a scope for one of Python's, and leaves it alone.
    let short = leakscan_symbols::shorten(&format!("_::{name}"));
    let short = short.strip_prefix("_::").unwrap_or(&short);
    short[..short.floor_char_boundary(MAX_BYTES)].to_owned()
}
