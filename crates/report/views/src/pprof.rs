//! A gzipped profile for `pprof` and the tools that read its format.

mod message;

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use leakscan_analysis::{Frame, Named, Report};
use prost::Message;

use super::pages::{job, snapshots};
use super::samples::{self, WeightedStack};
use super::{escape, names};
use message::{Function, Label, Line, Location, Mapping, Profile, ValueType};

/// Has the growth, the lines at the peak and at the last moment, and the survivors if the report lists them.
/// The default is the survivors, else the last moment of a job that was killed, else the growth.
pub fn render_pprof(report: &Report) -> io::Result<Vec<u8>> {
    let mut measures = vec![("growth", samples::growth_samples(report))];
    let survivors = samples::survivor_samples(report);
    let default = match (&survivors, snapshots::snapshot_at_death(report)) {
        (Some(_), _) => "inuse_space",
        (None, Some(_)) => "end_space",
        (None, None) => "growth_space",
    };
    measures.extend(survivors.map(|survivors| ("inuse", survivors)));
    let snapshots = [("peak", &report.peak), ("end", &report.end)];
    let snapshots =
        snapshots.iter().filter_map(|(name, held)| Some((*name, samples::snapshot_samples(held.as_ref()?))));
    let with_blocks = measures.len();
    measures.extend(snapshots);

    let mut builder = Builder::default();
    builder.intern_string("");
    let command = report.runs.first().map(|run| names::command_line(&run.command)).unwrap_or_default();
    // pprof takes the first mapping for the program.
    builder.intern_mapping(&command);
    let columns = measures.len() + with_blocks;
    for (position, (name, samples)) in measures.iter().enumerate() {
        let blocks_column =
            (position < with_blocks).then(|| builder.add_sample_type(&format!("{name}_objects"), "count"));
        let bytes_column = builder.add_sample_type(&format!("{name}_space"), "bytes");
        for sample in samples {
            let mut values = vec![0; columns];
            values[bytes_column] = sample.bytes;
            if let Some(column) = blocks_column {
                values[column] = sample.blocks;
            }
            builder.add_sample(sample, values);
        }
    }
    builder.profile.default_sample_type = builder.intern_string(default);
    let epoch = format!("epoch of {:.3} s", report.epochs.seconds);
    let unit = samples::sample_unit(report).map_or(&epoch[..], |unit| unit.name);
    let mut comments = job::death_sentences(report);
    comments.push(format!("{}; growth is per {unit}", report.verdict));
    comments.extend(job::job_warnings(report));
    builder.profile.comment = comments.iter().map(|comment| builder.intern_string(comment)).collect();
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
    /// Returns its position among each sample's values.
    fn add_sample_type(&mut self, name: &str, unit: &str) -> usize {
        let (name, unit) = (self.intern_string(name), self.intern_string(unit));
        self.profile.sample_type.push(ValueType { name, unit });
        self.profile.sample_type.len() - 1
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
