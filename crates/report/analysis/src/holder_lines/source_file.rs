//! A file's statements, and the scopes that decide what their names mean.

use super::statement::{Statement, nesting_of, outside_brackets};
use super::tokens::{Token, tokenize};
use crate::{Frame, Language};

/// The first scope of every file.
pub const MODULE: usize = 0;
const COMPOUND: [&str; 11] =
    ["class", "def", "elif", "else", "except", "finally", "for", "if", "try", "while", "with"];

pub struct SourceFile {
    /// Any frame in it.
    frame: Frame,
    text: String,
    pub statements: Vec<Statement>,
    pub scopes: Vec<Scope>,
}

/// Python's module, function or class, or a block of C.
#[derive(Default)]
pub struct Scope {
    pub kind: ScopeKind,
    pub name: String,
    pub parameters: Vec<String>,
    parent: usize,
    /// The position of the statement that opens it.
    pub head: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ScopeKind {
    #[default]
    Block,
    Function,
    Class,
}

impl SourceFile {
    pub fn parse(frame: &Frame, text: String) -> Self {
        let module = Scope { name: "<module>".to_owned(), ..Scope::default() };
        let mut file =
            Self { frame: frame.clone(), text: String::new(), statements: Vec::new(), scopes: vec![module] };
        let tokens = tokenize(&text, frame.language);
        match frame.language {
            Language::Python => file.split_python(&tokens),
            Language::Native => file.split_c(&tokens),
        }
        Self { text, ..file }
    }

    fn split_python(&mut self, tokens: &[Token]) {
        // The open scopes, each with the indentation of its head.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let (mut rest, mut indent) = (tokens, 0);
        while let Some(first) = rest.first() {
            if let Some(column) = first.indent {
                indent = column;
                open.retain(|&(_, head)| head < column);
            }
            let keyword = rest.iter().map(|token| token.text).find(|&word| word != "async").unwrap_or("");
            let ends =
                |token: &Token| token.text == ";" || (token.text == ":" && COMPOUND.contains(&keyword));
            let (statement, after) = split_statement(rest, ends, true);
            let scope = open.last().map_or(MODULE, |&(scope, _)| scope);
            self.add_statement(statement, scope);
            if let Some(kind) = [("def", ScopeKind::Function), ("class", ScopeKind::Class)]
                .into_iter()
                .find_map(|(word, kind)| (word == keyword).then_some(kind))
            {
                open.push((self.add_scope(kind, scope), indent));
            }
            rest = after;
        }
    }

    fn split_c(&mut self, tokens: &[Token]) {
        let (mut rest, mut scope) = (tokens, MODULE);
        while !rest.is_empty() {
            let (statement, after) =
                split_statement(rest, |token| matches!(token.text, ";" | "{" | "}"), false);
            self.add_statement(statement, scope);
            scope = match rest.get(statement.len()).map(|end| end.text) {
                Some("{") => self.add_scope(ScopeKind::Block, scope),
                Some("}") => self.scopes[scope].parent,
                _ => scope,
            };
            rest = after;
        }
    }

    fn add_statement(&mut self, tokens: &[Token], scope: usize) {
        let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return };
        let tokens = tokens.iter().map(|token| token.text.to_owned()).collect();
        self.statements.push(Statement { first_line: first.line, last_line: last.line, scope, tokens });
    }

    /// Of the latest statement.
    fn add_scope(&mut self, kind: ScopeKind, parent: usize) -> usize {
        let mut scope =
            Scope { kind, parent, head: self.statements.len().saturating_sub(1), ..Scope::default() };
        if let Some(head) = self.statements.last().filter(|_| kind != ScopeKind::Block) {
            scope.name = head.token(1 + usize::from(head.token(0) == "async")).to_owned();
            let list = head
                .calls()
                .next()
                .filter(|_| kind == ScopeKind::Function)
                .map_or(&[][..], |it| it.arguments);
            let is_name = |&at: &usize| at == 0 || matches!(&*list[at - 1], "," | "*");
            scope.parameters = outside_brackets(list).filter(is_name).map(|at| list[at].clone()).collect();
        }
        self.scopes.push(scope);
        self.scopes.len() - 1
    }

    pub fn path(&self) -> &str {
        self.frame.file.as_deref().unwrap_or_default()
    }

    /// The positions of the statements that a frame is at. None if the text does not fit the frame.
    pub fn statements_at(&self, frame: &Frame) -> Option<std::ops::Range<usize>> {
        let line = frame.line?;
        let start = self.statements.partition_point(|statement| statement.last_line < line);
        let end = self.statements.partition_point(|statement| statement.first_line <= line);
        let function = frame.function.rsplit('.').next().unwrap_or_default();
        let fits = frame.language == Language::Native
            || function.starts_with('<')
            || self.statements.get(start..end)?.iter().any(|it| self.scopes[it.scope].name == function);
        (fits && start < end).then_some(start..end)
    }

    /// The frame of a statement. In C it is in the function of `near`.
    pub fn frame_of(&self, statement: &Statement, near: &Frame) -> Frame {
        if (&near.file, near.line) == (&self.frame.file, Some(statement.first_line)) {
            return near.clone();
        }
        let text = || self.text.lines().nth(statement.first_line as usize - 1).unwrap_or_default().to_owned();
        let source = self.frame.source.as_ref().map(|_| text());
        let line = Some(statement.first_line);
        match self.frame.language {
            Language::Python => Frame {
                function: self.scopes[statement.scope].name.clone(),
                line,
                source,
                ..self.frame.clone()
            },
            Language::Native => Frame { line, ..near.clone() },
        }
    }

    /// A scope and those around it, innermost first.
    pub fn enclosing(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&scope| (scope != MODULE).then(|| self.scopes[scope].parent))
    }

    /// Whether a statement runs as a part of that scope: directly, or in a block of C inside it.
    pub fn runs_in(&self, statement: &Statement, scope: usize) -> bool {
        match self.frame.language {
            Language::Python => statement.scope == scope,
            Language::Native => self.enclosing(statement.scope).any(|outer| outer == scope),
        }
    }

    pub fn class_around(&self, scope: usize) -> Option<usize> {
        self.enclosing(scope).find(|&outer| self.scopes[outer].kind == ScopeKind::Class)
    }

    pub fn has_method(&self, class: usize, name: &str) -> bool {
        self.scopes.iter().any(|scope| scope.parent == class && scope.name == name)
    }

    pub fn statements_in(&self, scope: usize) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(move |statement| statement.scope == scope)
    }

    /// The scope whose variable a name is, when Python code in `scope` uses it.
    pub fn scope_of(&self, name: &str, scope: usize) -> usize {
        let visible = |&outer: &usize| outer == scope || self.scopes[outer].kind == ScopeKind::Function;
        for outer in self.enclosing(scope).filter(visible) {
            let declares =
                |word| self.statements_in(outer).any(|it| it.keyword() == word && it.mentions(name));
            if declares("global") {
                break;
            }
            let is_bound =
                self.is_parameter(name, outer) || self.statements_in(outer).any(|it| it.binds(name));
            if is_bound && !declares("nonlocal") {
                return outer;
            }
        }
        MODULE
    }

    pub fn is_parameter(&self, name: &str, scope: usize) -> bool {
        self.scopes[scope].parameters.iter().any(|parameter| parameter == name)
    }

    /// The statements that give a scope's variable a new value, and do not merely add to it.
    pub fn bindings_of<'a>(&'a self, name: &str, scope: usize) -> impl Iterator<Item = &'a Statement> {
        let adds =
            move |statement: &Statement| statement.additions().any(|addition| addition.target == [name]);
        self.statements
            .iter()
            .filter(move |it| it.binds(name) && !adds(it) && self.scope_of(name, it.scope) == scope)
    }
}

/// The tokens up to the first that `ends` the statement outside brackets, and those after that one.
fn split_statement<'a, 'b>(
    tokens: &'a [Token<'b>],
    ends: impl Fn(&Token) -> bool,
    ends_with_line: bool,
) -> (&'a [Token<'b>], &'a [Token<'b>]) {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        if depth <= 0 && ends_with_line && at > 0 && token.indent.is_some() {
            return tokens.split_at(at);
        }
        if depth <= 0 && ends(token) {
            return (&tokens[..at], &tokens[at + 1..]);
        }
        depth += nesting_of(token.text);
    }
    (tokens, &[])
}
