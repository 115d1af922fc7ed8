//! Reads the text files that users keep: saved reports and suppression rules.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use leakscan_analysis::{Report, SCHEMA, Suppressions};
use serde::Deserialize;
use serde::de::IgnoredAny;

const HOW_TO_SAVE: &str = "save one with: leakscan report trace.bin --format json -o FILE";
const HOW_TO_SHRINK: &str = "save it without --all, or give the trace itself";
/// How much of a file is looked at to tell a saved report from a trace.
const PEEK_BYTES: u64 = 4096;

// The limits are stated in docs/ci.md.
const LARGEST_REPORT_MIB: u64 = 256;
/// An object can take far more memory than its text, so their number is bounded too. A real report of the
/// largest size has about half as many.
const MOST_JSON_OBJECTS: usize = 2_000_000;
const LARGEST_SUPPRESSION_FILE_MIB: u64 = 4;

/// The keys that make JSON a report. A [`Report`] fills in what is missing, so it would read any JSON as one
/// in which nothing grows.
#[derive(Deserialize)]
#[serde(expecting = "an object with a schema, a verdict and findings")]
struct RequiredKeys {
    schema: u64,
    #[serde(rename = "verdict")]
    _verdict: String,
    #[serde(rename = "findings")]
    _findings: Vec<IgnoredAny>,
}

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
    let text = read_text(path, LARGEST_REPORT_MIB, "a saved report", HOW_TO_SHRINK)?;
    let text = text.trim_end();
    ensure!(!text.is_empty(), "{name}: the file is empty; {HOW_TO_SAVE}");
    ensure!(
        text.bytes().filter(|&byte| byte == b'{').count() <= MOST_JSON_OBJECTS,
        "{name}: a saved report may have at most {MOST_JSON_OBJECTS} JSON objects; {HOW_TO_SHRINK}"
    );
    match serde_json::from_str(text) {
        Err(error) if !serde_json::Error::is_data(&error) => {
            bail!("{name}: not a JSON report: {error}; {HOW_TO_SAVE}")
        }
        Ok(RequiredKeys { schema, .. }) if schema > SCHEMA.into() => {
            bail!(
                "{name}: report schema {schema} is newer than this leakscan reads ({SCHEMA}); upgrade leakscan"
            )
        }
        Ok(RequiredKeys { schema: 1.., .. }) => {}
        Ok(_) => bail!("{name}: this JSON is not a leakscan report: its schema is 0; {HOW_TO_SAVE}"),
        Err(error) => bail!("{name}: this JSON is not a leakscan report: {error}; {HOW_TO_SAVE}"),
    }
    serde_json::from_str(text).with_context(|| format!("{name}: not a valid report"))
}

pub fn read_suppressions(path: &Path) -> Result<Suppressions> {
    let advice = "check that it is the right file, or cover more with each rule by using *";
    let text = read_text(path, LARGEST_SUPPRESSION_FILE_MIB, "a suppression file", advice)?;
    Suppressions::parse(&text).with_context(|| path.display().to_string())
}

/// Refuses a file that is too large before reading it, and a pipe as soon as it has given too much.
fn read_text(path: &Path, limit_mib: u64, kind: &str, advice: &str) -> Result<String> {
    let (name, limit) = (path.display(), limit_mib << 20);
    let unreadable = || format!("{name}: cannot read it");
    let file = File::open(path).with_context(unreadable)?;
    let mut bytes = Vec::new();
    let is_within_limit = file.metadata().with_context(unreadable)?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes).with_context(unreadable)? as u64 <= limit;
    ensure!(is_within_limit, "{name}: {kind} may be at most {limit_mib} MiB; {advice}");
    Ok(decode_text(&bytes))
}

/// UTF-8, unless a byte order mark says UTF-16, as PowerShell's `>` writes it.
fn decode_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
