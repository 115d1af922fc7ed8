//! Follows a finding's memory from the lines of its stack to the statement that puts it into the holder.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashSet;

use super::names::{Caller, HolderNames};
use super::source_file::{ScopeKind, SourceFile};
use super::statement::{Call, Statement};
use crate::{Frame, Language};

/// How many calls deep the memory is followed into helpers.
const HELPER_DEPTH: usize = 2;

/// A frame whose source code is at hand.
pub struct Position<'a> {
    pub frame: &'a Frame,
    pub file: Rc<SourceFile>,
    pub statements: Range<usize>,
}

/// A statement that adds to the holder.
pub struct Found<'a> {
    pub file: &'a SourceFile,
    pub statement: &'a Statement,
    /// It names the holder as an attribute of `self`.
    pub is_of_self: bool,
}

/// One pass over the statements of a function.
struct Search<'a> {
    names: &'a HolderNames<'a>,
    file: &'a SourceFile,
    caller: Caller<'a>,
    /// The names that may refer to the memory.
    carriers: HashSet<&'a str>,
    /// None for a statement that may add to the holder, but is not shown to.
    found: Vec<Option<Found<'a>>>,
}

impl Position<'_> {
    pub fn scope(&self) -> usize {
        self.file.statements[self.statements.end - 1].scope
    }

    fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.file.statements[self.statements.clone()].iter().flat_map(Statement::calls)
    }
}

/// The statement, with the frame in whose function the search found it. `stack` is innermost first, and has None
/// for a frame without source. The innermost function that has any such statement must have exactly one.
pub fn find_addition<'a>(
    names: &'a HolderNames,
    stack: &'a [Option<Position>],
) -> Option<(Found<'a>, &'a Frame)> {
    for (depth, at) in stack.iter().enumerate().filter_map(|(depth, at)| Some((depth, at.as_ref()?))) {
        let (file, scope) = (&*at.file, at.scope());
        let mut search = Search::new(names, file, caller_of(names, &stack[depth..]));
        let running = depth.checked_sub(1).and_then(|inner| stack[inner].as_ref());
        let running = running.map(|inner| inner.file.scopes[inner.scope()].name.as_str());
        for statement in &file.statements[at.statements.clone()] {
            search.visit_running(statement, running, at.frame.language);
        }
        if search.found.is_empty() {
            let in_function = |statement: &&Statement| file.runs_in(statement, scope);
            let later = file.statements[at.statements.end..].iter().filter(in_function);
            later.for_each(|statement| search.visit(statement, HELPER_DEPTH));
            // In a loop, what comes before may run afterwards.
            let shown = search.found.len();
            let earlier = file.statements[..at.statements.start].iter().filter(in_function);
            earlier.for_each(|statement| search.visit(statement, HELPER_DEPTH));
            search.found[shown..].fill_with(|| None);
        }
        match search.found.len() {
            0 => {}
            1 => return search.found.pop()?.map(|found| (found, at.frame)),
            _ => return None,
        }
    }
    None
}

/// Of the function of the first frame.
fn caller_of<'a>(names: &HolderNames, stack: &'a [Option<Position>]) -> Caller<'a> {
    let mut caller = Caller::default();
    for (depth, pair) in stack.windows(2).enumerate() {
        let [Some(inner), Some(outer)] = pair else { break };
        let function = inner.file.scopes[inner.scope()].name.as_str();
        let call = outer.calls().find(|call| call.function == function);
        caller.passes_holder |= depth == 0 && call.as_ref().is_some_and(|call| call.passes(names.name()));
        caller.receiver = match function {
            "__call__" => only(outer.calls().map(|call| call.function)),
            "__getitem__" | "__setitem__" => {
                let tokens = outer.file.statements[outer.statements.clone()].iter().map(|it| &it.tokens);
                only(tokens.flat_map(|it| it.windows(2)).filter(|it| it[1] == "[").map(|it| it[0].as_str()))
            }
            _ => call.and_then(|call| call.receiver),
        };
        if caller.receiver != Some("self") {
            return caller;
        }
    }
    Caller { receiver: None, ..caller }
}

/// The item, if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

impl<'a> Search<'a> {
    fn new(names: &'a HolderNames, file: &'a SourceFile, caller: Caller<'a>) -> Self {
        Self { names, file, caller, carriers: HashSet::default(), found: Vec::new() }
    }

    /// A statement that was running when the memory was allocated, in a call of the function `running`.
    fn visit_running(&mut self, statement: &'a Statement, running: Option<&str>, language: Language) {
        self.note_additions(statement, |_| true);
        for call in
            statement.calls().filter(|call| Some(call.function) != running && !call.arguments.is_empty())
        {
            self.follow_call(&call, HELPER_DEPTH);
        }
        self.carriers.extend(statement.assigned().into_iter().map(|at| statement.token(at)));
        self.carriers.extend(statement.constructed().filter(|_| language == Language::Native));
    }

    fn visit(&mut self, statement: &'a Statement, helper_depth: usize) {
        let carriers = self.carriers.clone();
        let carries = |tokens: &[String]| tokens.iter().any(|token| carriers.contains(token.as_str()));
        let assigned = statement.assigned();
        let is_read = |at: &usize| !assigned.contains(at) && carriers.contains(statement.token(*at));
        let reads_memory = (0..statement.tokens.len()).any(|at| is_read(&at));
        if reads_memory && !matches!(statement.keyword(), "def" | "class") {
            self.note_additions(statement, carries);
            statement
                .calls()
                .filter(|call| carries(call.arguments))
                .for_each(|it| self.follow_call(&it, helper_depth));
            self.carriers.extend(assigned.iter().map(|&at| statement.token(at)));
        } else if statement.additions().next().is_none() {
            self.carriers.retain(|&name| !assigned.iter().any(|&at| statement.token(at) == name));
        }
        self.carriers.remove(self.names.name());
    }

    /// Another container that takes the memory in carries it from then on.
    fn note_additions(&mut self, statement: &'a Statement, carries: impl Fn(&[String]) -> bool) {
        for addition in statement.additions().filter(|addition| carries(addition.value)) {
            if self.names.is_meant_by(&addition.target, self.file, statement.scope, self.caller) {
                let is_of_self = matches!(addition.target[..], ["self" | "cls", _]);
                self.found.push(Some(Found { file: self.file, statement, is_of_self }));
                return;
            }
            self.carriers.extend(addition.target.last());
        }
    }

    /// Looks into a function that is given the memory, if only one has its name.
    fn follow_call(&mut self, call: &Call<'a>, depth: usize) {
        let files = self.names.files.iter().filter(|_| depth > 0);
        let scopes = files.flat_map(|file| (0..file.scopes.len()).map(move |scope| (&**file, scope)));
        let is_called = |(file, scope): &(&SourceFile, usize)| {
            file.scopes[*scope].kind == ScopeKind::Function && file.scopes[*scope].name == call.function
        };
        let receiver = if call.receiver == Some("self") { self.caller.receiver } else { call.receiver };
        let caller = Caller { receiver, passes_holder: call.passes(self.names.name()) };
        let before = self.found.len();
        if let Some((file, scope)) = only(scopes.filter(is_called)) {
            let mut helper = Search::new(self.names, file, caller);
            let parameters = file.scopes[scope].parameters.iter().map(String::as_str);
            helper
                .carriers
                .extend(parameters.filter(|&name| !["self", "cls", self.names.name()].contains(&name)));
            file.statements_in(scope).for_each(|statement| helper.visit(statement, depth - 1));
            self.found.append(&mut helper.found);
        }
        // Given both the holder and the memory, it may add one to the other under any name.
        if self.found.len() == before
            && caller.passes_holder
            && call.arguments.iter().any(|token| token == ",")
        {
            self.found.push(None);
        }
    }
}
