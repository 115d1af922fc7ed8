//! Finds in the source code the line that adds a finding's memory to its holder, and the one that defines it.
//!
//! A name alone proves nothing, so the search starts from the lines that were running when the memory was
//! allocated, and follows it from there. A wrong line is worse than none: with two candidates it names neither.

mod names;
mod search;
mod source_file;
mod statement;
mod tokens;

use std::rc::Rc;

use foldhash::HashMap;

use crate::code::CodeIndex;
use crate::{Finding, Frame, Holder, HolderState, Language, Report, Role};
use names::{Caller, HolderNames};
use search::{Found, Position, find_addition, only};
use source_file::{MODULE, SourceFile};
use statement::Statement;

/// These bound the time that a report spends on reading source code.
const MOST_FINDINGS: usize = 50;
const MOST_OWN_FILES: usize = 200;
const LARGEST_FILE: usize = 1 << 20;

/// Gives the text of a frame's file, if it is at hand and is what the job ran.
pub type SourceReader<'a> = &'a dyn Fn(&Report, &Frame) -> Option<String>;

/// Parses each file once.
struct Files<'a> {
    report: &'a Report,
    code: &'a CodeIndex,
    read: SourceReader<'a>,
    parsed: HashMap<String, Option<Rc<SourceFile>>>,
}

/// Sets `added_at` and `defined_at` for the larger findings, and for what has settled.
pub fn fill_in(report: &mut Report, code: &CodeIndex, read: SourceReader) {
    let mut files = Files { report, code, read, parsed: HashMap::default() };
    let major =
        report.findings.iter().take(MOST_FINDINGS).map(|found| Some(found).filter(|found| !found.minor));
    let lines: Vec<_> =
        major.chain(report.settled.iter().map(Some)).map(|found| files.lines_of(found?)).collect();
    let findings = report.findings.iter_mut().take(MOST_FINDINGS).chain(&mut report.settled);
    for (finding, lines) in findings.zip(lines) {
        if let (Some(holder), Some(lines)) = (&mut finding.holder, lines) {
            (holder.added_at, holder.defined_at) = lines;
        }
    }
}

impl Files<'_> {
    fn lines_of(&mut self, finding: &Finding) -> Option<(Option<Frame>, Option<Frame>)> {
        let holder = finding.holder.as_ref().filter(|holder| holder.state == Some(HolderState::Reachable))?;
        let mut names = HolderNames::of(holder)?;
        let frames = finding.stacks.first()?.frames.iter().filter(|frame| could_name(frame, holder));
        let stack: Vec<Option<Position>> = frames.map(|frame| self.position_of(frame)).collect();

        let code = self.code;
        let own = code.own_python_files().filter(|_| !holder.native).take(MOST_OWN_FILES);
        names.files = stack.iter().flatten().map(|at| at.file.clone()).collect();
        names.files.extend(own.filter_map(|frame| self.file_of(frame)));
        names.files.sort_by(|a, b| a.path().cmp(b.path()));
        names.files.dedup_by(|a, b| Rc::ptr_eq(a, b));
        let outermost = stack.iter().flatten().rfind(|at| at.frame.role == Role::Own);
        names.main = outermost.filter(|at| at.frame.function == "<module>").map(|at| at.file.clone());

        let added = find_addition(&names, &stack);
        let addition = added.as_ref().map(|(found, _)| found);
        let variables = if holder.native { Vec::new() } else { variables_named(&names, &stack, addition) };
        // Two functions of one name may each have such a variable.
        if variables.len() > 1 {
            return None;
        }
        let defined = match (names.cached_function(), addition.filter(|found| found.is_of_self)) {
            (Some(function), _) => function_definition(&stack, function),
            (None, Some(found)) => attribute_definition(found, names.name()).map(|it| (found.file, it)),
            (None, None) => variables
                .first()
                .and_then(|&(file, scope)| Some((file, only(file.bindings_of(names.name(), scope))?))),
        };
        Some((
            added.map(|(found, near)| found.file.frame_of(found.statement, near)),
            defined.map(|(file, statement)| file.frame_of(statement, &Frame::default())),
        ))
    }

    fn position_of<'f>(&mut self, frame: &'f Frame) -> Option<Position<'f>> {
        let file = self.file_of(frame)?;
        Some(Position { frame, statements: file.statements_at(frame)?, file })
    }

    fn file_of(&mut self, frame: &Frame) -> Option<Rc<SourceFile>> {
        let path = frame.file.as_ref()?;
        let parse = || {
            let text =
                self.code.cell_source(path).map(str::to_owned).or_else(|| (self.read)(self.report, frame));
            text.filter(|text| text.len() <= LARGEST_FILE).map(|text| Rc::new(SourceFile::parse(frame, text)))
        };
        self.parsed.entry(path.clone()).or_insert_with(parse).clone()
    }
}

/// Whether a frame's code is in the holder's language. Of C and C++, only the user's own is read.
fn could_name(frame: &Frame, holder: &Holder) -> bool {
    match frame.language {
        Language::Python => !holder.native,
        Language::Native => holder.native && frame.role == Role::Own,
    }
}

/// The scopes in Python that have a variable which could be the holder, and do not just import or receive it.
fn variables_named<'a>(
    names: &HolderNames,
    stack: &'a [Option<Position>],
    added: Option<&Found<'a>>,
) -> Vec<(&'a SourceFile, usize)> {
    let name = names.name();
    let running = stack.iter().flatten().map(|at| (&*at.file, at.scope()));
    // Without a line that ties a global to the memory, it takes the main script to tell whose it is.
    let mut scopes: Vec<(&SourceFile, usize)> = running
        .filter(|&(file, scope)| names.main.is_some() || file.scope_of(name, scope) != MODULE)
        .chain(added.map(|found| (found.file, found.statement.scope)))
        .filter(|&(file, scope)| names.is_meant_by(&[name], file, scope, Caller::default()))
        .map(|(file, scope)| (file, file.scope_of(name, scope)))
        .filter(|&(file, scope)| !file.is_parameter(name, scope))
        .filter(|&(file, scope)| !file.bindings_of(name, scope).all(Statement::is_import))
        .collect();
    scopes.sort_by_key(|&(file, scope)| (file.path(), scope));
    scopes.dedup_by_key(|&mut (file, scope)| (file.path(), scope));
    scopes
}

fn function_definition<'a>(
    stack: &'a [Option<Position>],
    name: &str,
) -> Option<(&'a SourceFile, &'a Statement)> {
    let at = only(stack.iter().flatten().filter(|at| at.file.scopes[at.scope()].name == name))?;
    Some((&at.file, at.file.statements.get(at.file.scopes[at.scope()].head)?))
}

fn attribute_definition<'a>(added: &Found<'a>, name: &str) -> Option<&'a Statement> {
    let (file, class) = (added.file, added.file.class_around(added.statement.scope)?);
    only(file.statements.iter().filter(|statement| {
        let is_of_self = |at: usize| statement.is_member(at) && statement.token(at.wrapping_sub(2)) == "self";
        let sets = |at: usize| statement.token(at) == name && (statement.scope == class || is_of_self(at));
        statement.mentions(name)
            && !std::ptr::eq(*statement, added.statement)
            && file.class_around(statement.scope) == Some(class)
            && statement.assigned().into_iter().any(sets)
    }))
}
