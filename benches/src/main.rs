//! Makes the traces of jobs that are too long or too wide to run, out of a real one.

mod stretch;

use std::fs::File;
use std::io::BufReader;

use anyhow::{Result, bail};
use leakscan_trace::{LocationId, ProcessImage, Record, Trace, Writer};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let [input, output, how @ ..] = &arguments[..] else { return usage() };
    let mut trace = Trace::read(BufReader::new(File::open(input)?))?;
    let mut writer = Writer::new(File::create(output)?)?;
    match how {
        ["stretch", hours, workers, epochs] => {
            stretch::write(&trace, &mut writer, hours.parse()?, workers.parse()?, epochs.parse()?)?
        }
        ["rank", rank] => {
            let rank: u32 = rank.parse()?;
            trace.run.host = format!("node{rank}");
            let processes =
                trace.processes.iter().map(|process| ProcessImage { rank: Some(rank), ..process.clone() });
            let mut records =
                definitions(&trace, processes).chain(trace.slices.iter().cloned().map(Record::Slice));
            records.try_for_each(|record| writer.push(&record))?;
        }
        _ => return usage(),
    }
    writer.push(&Record::End)?;
    Ok(writer.flush()?)
}

fn usage() -> Result<()> {
    bail!("usage: simulate INPUT OUTPUT (stretch HOURS WORKERS EPOCHS | rank RANK)")
}

/// The trace's run and stacks, with other processes.
fn definitions(trace: &Trace, processes: impl Iterator<Item = ProcessImage>) -> impl Iterator<Item = Record> {
    let symbols = trace
        .symbols
        .iter()
        .zip(0..)
        .filter_map(|(symbols, id)| Some(Record::Symbols(LocationId(id), symbols.clone()?)));
    [Record::Run(trace.run.clone())]
        .into_iter()
        .chain(processes.map(Record::Process))
        .chain(trace.modules.iter().cloned().map(Record::Module))
        .chain(trace.locations.iter().cloned().map(Record::Location))
        .chain(symbols)
        .chain(trace.nodes.iter().copied().map(Record::Node))
        .chain(trace.sites.iter().cloned().map(Record::Site))
}
