//! Lines of source code, read from this machine's files.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use leakscan_analysis::{Frame, Report};
use leakscan_symbols::{UnchangedFile, is_this_machine};

const LARGEST_FILE: u64 = 16 << 20;
/// A trace may come from anyone, and must not get other files quoted in a report that is passed on.
const EXTENSIONS: &[&str] = &[
    "c", "c++", "cc", "cpp", "cu", "cuh", "cxx", "f", "f90", "go", "h", "hh", "hpp", "hxx", "inl", "py",
    "pyx", "rs", "tcc", "zig",
];

/// The text of a frame's file. None unless the job ran on this machine and the file has not changed
/// since it began, because any other file may have other lines.
pub fn read_source_file(report: &Report, frame: &Frame) -> Option<String> {
    let run = report.runs.iter().find(|run| is_this_machine(&run.host))?;
    let attach = Some(run.attach.unwrap_or_default()).filter(|attach| !attach.in_container)?;
    let started =
        UNIX_EPOCH.checked_add(Duration::from_millis(run.started_unix_ms.saturating_sub(attach.age_ms)))?;
    let path = Path::new(&run.directory).join(frame.file.as_ref()?);
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    let file = EXTENSIONS.contains(&extension.as_str()).then(|| UnchangedFile::open(&path))??;
    if !file.predates(started) || file.size() > LARGEST_FILE {
        return None;
    }
    let mut bytes = Vec::new();
    file.stream(0, file.size()).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// The line that a frame is at, without its indentation. A notebook's frames carry their own.
pub fn source_line(report: &Report, frame: &Frame) -> Option<String> {
    if let Some(source) = &frame.source {
        return Some(source.trim().to_owned());
    }
    let index = frame.line?.checked_sub(1)? as usize;
    read_source_file(report, frame)?.lines().nth(index).map(|line| line.trim().to_owned())
}
