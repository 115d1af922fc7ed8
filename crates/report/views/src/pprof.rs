//! A gzipped profile for `pprof` and the tools that read its format.

mod message;

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use leakscan_analysis::{Frame, Report};
use prost::Message;

use super::samples::{self, WeightedStack};
use super::{escape, names};
use message::{Function, Label, Line, Location, Mapping, Profile, ValueType};

/// Has `growth_space` and `growth_objects` per epoch, and `inuse_space` and `inuse_objects` at the end
/// if the report lists survivors.
pub fn render_pprof(report: &Report) -> io::Result<Vec<u8>> {
    let mut measures = vec![("growth", samples::growth_samples(report))];
    measures.extend(samples::survivor_samples(report).map(|survivors| ("inuse", survivors)));

    let mut builder = Builder::default();
    builder.intern_string("");
    let command = report.runs.first().map(|run| names::command_line(&run.command)).unwrap_or_default();
    // pprof takes the first mapping for the program.
    builder.intern_mapping(&command);
    for (position, (name, samples)) in measures.iter().enumerate() {
        builder.add_sample_type(&format!("{name}_objects"), "count");
        builder.profile.default_sample_type = builder.add_sample_type(&format!("{name}_space"), "bytes");
        for sample in samples {
            let mut values = vec![[0, 0]; measures.len()];
            values[position] = [sample.blocks, sample.bytes];
            builder.add_sample(sample, values.concat());
        }
    }
    let comment = format!("{}; growth is per epoch of {:.3} s", report.verdict, report.epochs.seconds);
    builder.profile.comment = vec![builder.intern_string(&comment)];
    if let Some(run) = report.runs.first() {
        builder.profile.time_nanos = (run.started_unix_ms as i64).saturating_mul(1_000_000);
        builder.profile.duration_nanos = (run.seconds * 1e9) as i64;
    }

    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&builder.profile.encode_to_vec())?;
    packed.finish()
}

/// A profile, and the ids of what is in its tables.
#[derive(Default)]
struct Builder<'a> {
    profile: Profile,
    strings: HashMap<String, i64>,
    mappings: HashMap<i64, u64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<&'a Frame, u64>,
}

impl<'a> Builder<'a> {
    fn add_sample_type(&mut self, name: &str, unit: &str) -> i64 {
        let (name, unit) = (self.intern_string(name), self.intern_string(unit));
        self.profile.sample_type.push(ValueType { name, unit });
        name
    }

    fn add_sample(&mut self, sample: &'a WeightedStack, value: Vec<i64>) {
        let location_id = sample.frames.iter().map(|frame| self.intern_location(frame)).collect();
        let label = sample
            .memory
            .map(|kind| Label { key: self.intern_string("memory"), text: self.intern_string(kind.name()) });
        self.profile.sample.push(message::Sample { location_id, value, label: label.into_iter().collect() });
    }

    fn intern_location(&mut self, frame: &'a Frame) -> u64 {
        if let Some(&id) = self.locations.get(frame) {
            return id;
        }
        let id = self.profile.location.len() as u64 + 1;
        let mapping_id = frame.module.as_ref().map_or(1, |module| self.intern_mapping(module));
        let line =
            vec![Line { function_id: self.intern_function(frame), line: frame.line.unwrap_or(0).into() }];
        self.profile.location.push(Location { id, mapping_id, line });
        self.locations.insert(frame, id);
        id
    }

    fn intern_function(&mut self, frame: &Frame) -> u64 {
        let name = self.intern_string(&names::function_name(frame));
        let filename = self.intern_string(frame.file.as_deref().unwrap_or(""));
        *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = self.profile.function.len() as u64 + 1;
            self.profile.function.push(Function { id, name, filename });
            id
        })
    }

    fn intern_mapping(&mut self, path: &str) -> u64 {
        let filename = self.intern_string(path);
        *self.mappings.entry(filename).or_insert_with(|| {
            let id = self.profile.mapping.len() as u64 + 1;
            self.profile.mapping.push(Mapping { id, filename, has_functions: true });
            id
        })
    }

    /// pprof prints strings as they are, so control characters are escaped here.
    fn intern_string(&mut self, text: &str) -> i64 {
        *self.strings.entry(escape::for_terminal(text)).or_insert_with_key(|text| {
            self.profile.string_table.push(text.clone());
            self.profile.string_table.len() as i64 - 1
        })
    }
}
