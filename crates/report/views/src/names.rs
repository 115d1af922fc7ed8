//! Short names for frames, files and commands.

use std::path::Path;

use leakscan_analysis::{Cause, Frame, Language, Report, Role, file_name};

/// Longer paths are shown by their last folder and file.
const LONGEST_ABSOLUTE_PATH: usize = 24;
const LONGEST_RELATIVE_PATH: usize = 60;
const LONGEST_FUNCTION: usize = 80;
const LONGEST_COMMAND: usize = 60;

/// `train.py:52 in batches`, or `dnnl::create in libtorch.so` for code without line numbers.
pub fn frame_name(report: &Report, frame: &Frame) -> String {
    let function = function_name(frame);
    match (&frame.file, frame.module.as_deref().map(file_name)) {
        (Some(file), _) => {
            let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
            format!("{}{line} in {function}", short_path(report, file, frame.role))
        }
        (None, Some(module)) if !function.starts_with(module) => format!("{function} in {module}"),
        (None, _) => function,
    }
}

/// A frame's function, without parameters and template arguments.
pub fn function_name(frame: &Frame) -> String {
    match frame.language {
        Language::Native => truncate_text(&leakscan_symbols::shorten(&frame.function), LONGEST_FUNCTION),
        Language::Python => truncate_text(&frame.function, LONGEST_FUNCTION),
    }
}

/// What memory is that no line has allocated. None for memory that one has.
pub fn cause_in_words(cause: Cause) -> Option<&'static str> {
    match cause {
        Cause::Retained => None,
        Cause::Fragmentation => Some("freed, but kept by the allocator"),
        Cause::CopyOnWrite => Some("copied by forked workers"),
        Cause::Unattributed => Some("of unknown origin"),
    }
}

/// A command line, with its program and any long paths by their file names.
pub fn command_line(words: &[String]) -> String {
    let shown = words.iter().enumerate().map(|(position, word)| {
        let is_long_path = word.starts_with('/') && word.len() > LONGEST_ABSOLUTE_PATH;
        if word.contains(char::is_whitespace) {
            format!("'{word}'")
        } else if position == 0 || is_long_path {
            file_name(word).to_owned()
        } else {
            word.clone()
        }
    });
    truncate_text(&shown.collect::<Vec<_>>().join(" "), LONGEST_COMMAND)
}

/// At most `length` characters, with an ellipsis for the rest.
pub fn truncate_text(text: &str, length: usize) -> String {
    if text.chars().count() <= length {
        return text.to_owned();
    }
    text.chars().take(length - 1).chain(['…']).collect()
}

/// A package's file from its package on, and the user's from the job's folder on.
fn short_path(report: &Report, file: &str, role: Role) -> String {
    if let Some((_, installed)) = file.rsplit_once("-packages/").filter(|_| role != Role::Own) {
        return installed.to_owned();
    }
    let folder = report.runs.first().map_or("", |run| &run.directory);
    let relative = Path::new(file).strip_prefix(folder).ok().and_then(Path::to_str).unwrap_or(file);
    let longest = if relative.starts_with('/') { LONGEST_ABSOLUTE_PATH } else { LONGEST_RELATIVE_PATH };
    match relative.rmatch_indices('/').nth(1) {
        Some((slash, _)) if slash > 0 && relative.len() > longest => format!("…{}", &relative[slash..]),
        _ => relative.to_owned(),
    }
}
