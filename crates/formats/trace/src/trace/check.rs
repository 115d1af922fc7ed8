//! Checks each record against those before it and against the limits.

use crate::{
    EpochSource, Holder, Location, NodeId, Origin, Peak, ProcessId, Record, Slice, Symbol, Trace, limits,
};

pub enum CheckError {
    Damage(&'static str),
    OverLimit(&'static str),
}

type Checked = Result<(), CheckError>;

#[derive(Default)]
pub struct Checker {
    /// An estimate of the memory that the checked records take.
    pub loaded_bytes: u64,
    node_depths: Vec<u16>,
    /// A trace that was thinned no longer has them all.
    processes: usize,
}

fn check_limit(ok: bool, limit: &'static str) -> Checked {
    if ok { Ok(()) } else { Err(CheckError::OverLimit(limit)) }
}

fn check_defined<T>(index: usize, table: &[T]) -> Checked {
    check_below(index, table.len())
}

fn check_below(index: usize, defined: usize) -> Checked {
    if index < defined { Ok(()) } else { Err(CheckError::Damage("a record refers to an undefined id")) }
}

impl Checker {
    pub fn check(&mut self, trace: &Trace, record: &Record) -> Checked {
        let processes = self.processes;
        let process = |id: ProcessId| check_below(id.index(), processes);
        let node = |id: Option<NodeId>| id.map_or(Ok(()), |id| check_defined(id.index(), &trace.nodes));
        self.loaded_bytes += match record {
            Record::Node(node) => size_of_val(node),
            _ => size_of::<Record>(),
        } as u64;
        match record {
            Record::Run(run) => {
                self.check_strings([&run.recorder, &run.host, &run.directory])?;
                self.check_strings(run.settings.iter().flat_map(|(name, value)| [name, value]))
            }
            Record::Process(new) => {
                new.parent.map_or(Ok(()), process)?;
                if let Origin::Exec(replaced) = new.origin {
                    process(replaced)?;
                }
                self.processes += 1;
                self.check_strings(&new.command)?;
                self.check_strings(&new.allocator)
            }
            Record::Exit(exit) => process(exit.process),
            Record::Module(module) => {
                self.check_bytes(&module.build_id)?;
                self.check_strings([&module.path])
            }
            Record::Location(Location::Native { module, .. }) => {
                module.map_or(Ok(()), |id| check_defined(id.index(), &trace.modules))
            }
            Record::Location(Location::Python(symbol)) => self.check_symbol(symbol),
            Record::Symbols(location, symbols) => {
                check_defined(location.index(), &trace.locations)?;
                check_limit(symbols.len() <= limits::INLINE_DEPTH, "inlined calls")?;
                symbols.iter().try_for_each(|symbol| self.check_symbol(symbol))
            }
            Record::Node(new) => {
                node(new.caller)?;
                check_defined(new.location.index(), &trace.locations)?;
                let depth = new.caller.map_or(0, |caller| self.node_depths[caller.index()]) + 1;
                self.node_depths.push(depth);
                check_limit(depth <= limits::STACK_DEPTH, "stack depth")
            }
            Record::Site(site) => {
                node(site.stack)?;
                node(site.thread.as_ref().and_then(|thread| thread.started_by))?;
                self.check_strings(site.thread.as_ref().map(|thread| &thread.name))
            }
            Record::Waiter(site, stack) => check_defined(site.index(), &trace.sites).and(node(Some(*stack))),
            Record::Slice(slice) => self.check_slice(trace, slice),
            Record::Peak(peak) => self.check_peak(trace, peak),
            Record::WorkCount(count) => {
                process(count.process)?;
                self.check_strings([&count.unit])
            }
            Record::Activity(activity) => {
                activity.site.map_or(Ok(()), |site| check_defined(site.index(), &trace.sites))
            }
            Record::Cell(cell) => {
                process(cell.process)?;
                self.check_strings([&cell.file, &cell.id, &cell.source])
            }
            Record::EpochCount(count) => process(count.process),
            Record::Holder(holder) => {
                process(holder.process)?;
                check_defined(holder.site.index(), &trace.sites)?;
                self.check_holder(holder)
            }
            Record::NativeHolder(more) => {
                more.owner.map_or(Ok(()), |site| check_defined(site.index(), &trace.sites))
            }
            Record::Notice(notice) => {
                notice.process.map_or(Ok(()), process)?;
                self.check_strings([&notice.text])
            }
            Record::Attach(_) | Record::LateCount(_) | Record::End => Ok(()),
        }
    }

    fn check_slice(&mut self, trace: &Trace, slice: &Slice) -> Checked {
        if trace.slices.last().is_some_and(|last| last.time_ns > slice.time_ns) {
            return Err(CheckError::Damage("a slice is out of order"));
        }
        if let Some(marker) = &slice.marker {
            check_below(marker.process.index(), self.processes)?;
            if marker.source == EpochSource::Time {
                return Err(CheckError::Damage("a marker has no source"));
            }
            self.check_strings([&marker.label])?;
        }
        for part in &slice.processes {
            check_below(part.process.index(), self.processes)?;
            self.loaded_bytes += (size_of_val(part) + size_of_val(&part.changes[..])) as u64;
            part.changes.iter().try_for_each(|change| check_defined(change.site.index(), &trace.sites))?;
            check_limit(part.largest_amount() <= limits::AMOUNT, "byte counts")?;
        }
        Ok(())
    }

    fn check_peak(&mut self, trace: &Trace, peak: &Peak) -> Checked {
        if trace.slices.last().is_some_and(|last| last.time_ns > peak.time_ns) {
            return Err(CheckError::Damage("a peak is out of order"));
        }
        check_below(peak.process.index(), self.processes)?;
        self.loaded_bytes += size_of_val(&peak.changes[..]) as u64;
        peak.changes.iter().try_for_each(|change| {
            check_defined(change.site.index(), &trace.sites)?;
            check_limit(change.largest_amount() <= limits::AMOUNT, "byte counts")
        })
    }

    fn check_holder(&mut self, holder: &Holder) -> Checked {
        self.check_strings(holder.path.iter().chain(&holder.note).chain(&holder.cycle))?;
        self.check_strings(holder.container.as_ref().map(|container| &container.type_name))?;
        let Some(object) = &holder.object else { return Ok(()) };
        let shape = object.shape.as_deref().unwrap_or_default();
        self.loaded_bytes += size_of_val(shape) as u64;
        check_limit(shape.len() <= limits::LIST_ITEMS, "list length")?;
        self.check_strings(object.dtype.iter().chain([&object.type_name]))
    }

    fn check_symbol(&mut self, symbol: &Symbol) -> Checked {
        self.check_strings(symbol.file.iter().chain([&symbol.function]))
    }

    fn check_strings<'a>(&mut self, strings: impl IntoIterator<Item = &'a String>) -> Checked {
        strings.into_iter().enumerate().try_for_each(|(index, string)| {
            check_limit(index < limits::LIST_ITEMS, "list length")?;
            self.check_bytes(string.as_bytes())
        })
    }

    fn check_bytes(&mut self, bytes: &[u8]) -> Checked {
        self.loaded_bytes += (size_of::<String>() + bytes.len()) as u64;
        check_limit(bytes.len() <= limits::STRING_BYTES, "string length")
    }
}
