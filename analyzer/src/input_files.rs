//! Reads the text files that users keep: saved reports and suppression rules.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use leakscan_analysis::{Report, SCHEMA, Suppressions};

const HOW_TO_SAVE: &str = "save one with: leakscan report trace.bin --format json -o FILE";
/// How much of a file is looked at to tell a saved report from a trace.
const PEEK_BYTES: u64 = 4096;

/// Whether a file is named or begins as JSON does. A pipe cannot be looked into and then read again,
/// and is taken for a report, as in `--baseline <(git show main:baseline.json)`.
pub fn is_report(path: &Path) -> bool {
    let is_pipe = fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_fifo());
    let mut head = Vec::new();
    is_pipe
        || path.extension().is_some_and(|extension| extension == "json")
        || (path.is_file()
            && File::open(path).and_then(|file| file.take(PEEK_BYTES).read_to_end(&mut head)).is_ok()
            && decode_text(&head).trim_start().starts_with('{'))
}

/// What `leakscan report --format json` wrote.
pub fn read_report(path: &Path) -> Result<Report> {
    let name = path.display();
    let text = read_text(path)?;
    ensure!(!text.trim().is_empty(), "{name}: the file is empty; {HOW_TO_SAVE}");
    let json: serde_json::Value = match serde_json::from_str(text.trim_end()) {
        Ok(json) => json,
        Err(error) => bail!("{name}: not a JSON report: {error}; {HOW_TO_SAVE}"),
    };
    // Missing keys read as empty, so any JSON would pass for a report in which nothing grows.
    match json["schema"].as_u64().filter(|_| json["findings"].is_array() && json["verdict"].is_string()) {
        Some(newer) if newer > SCHEMA.into() => {
            bail!(
                "{name}: report schema {newer} is newer than this leakscan reads ({SCHEMA}); upgrade leakscan"
            )
        }
        Some(1..) => {}
        _ => bail!(
            "{name}: this JSON is not a leakscan report, with a schema, verdict and findings; {HOW_TO_SAVE}"
        ),
    }
    // From the text again, so that an error names its line.
    serde_json::from_str(text.trim_end()).with_context(|| format!("{name}: not a valid report"))
}

pub fn read_suppressions(path: &Path) -> Result<Suppressions> {
    Suppressions::parse(&read_text(path)?).with_context(|| path.display().to_string())
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("{}: cannot read it", path.display()))?;
    Ok(decode_text(&bytes))
}

/// UTF-8, unless a byte order mark says UTF-16, as PowerShell's `>` writes it.
fn decode_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
