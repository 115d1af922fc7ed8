//! Whether a name in the source code means the holder.

use std::rc::Rc;

use super::source_file::{MODULE, SourceFile};
use super::statement::Statement;
use crate::{Holder, file_name};

const LOCALS: &str = "<locals>";

/// The names on a holder's path, and the files in which they are looked up.
pub struct HolderNames<'a> {
    /// For `self.callbacks[<Recorder>].rows[*]`: `self`, `callbacks`, `Recorder` and `rows`. For C, only the last.
    parts: Vec<&'a str>,
    is_native: bool,
    pub files: Vec<Rc<SourceFile>>,
    /// The script whose globals have no module in their paths, if it is known.
    pub main: Option<Rc<SourceFile>>,
}

/// What the statement that called a function shows about the names inside it.
#[derive(Clone, Copy, Default)]
pub struct Caller<'a> {
    /// The name of the object that is `self`.
    pub receiver: Option<&'a str>,
    /// The holder was one of the arguments.
    pub passes_holder: bool,
}

impl<'a> HolderNames<'a> {
    /// None if its path does not end in a name that code could use.
    pub fn of(holder: &'a Holder) -> Option<Self> {
        let path =
            holder.path.as_deref().filter(|path| !path.contains("...") && !path.starts_with("a variable"))?;
        let parts: Vec<&str> = if holder.native {
            // After the variable, the steps are `Class.member` or the name of a type.
            let named = path.split(" → ").enumerate().filter(|(at, step)| *at == 0 || step.contains('.'));
            let (_, last) = named.last()?;
            last.split(' ').next()?.rsplit(['.', ':']).take(1).collect()
        } else {
            let parts = path.split(['.', '[']).filter(|&part| part != "*]");
            parts
                .map(|part| part.strip_suffix(">]").map_or(part, |class| class.trim_start_matches('<')))
                .collect()
        };
        let is_named = parts.last().is_some_and(|last| !last.is_empty());
        is_named.then_some(Self { parts, is_native: holder.native, files: Vec::new(), main: None })
    }

    /// The holder's own name.
    pub fn name(&self) -> &'a str {
        self.parts[self.parts.len() - 1]
    }

    /// The function, if the holder is its `lru_cache`.
    pub fn cached_function(&self) -> Option<&'a str> {
        if let [.., function, "<lru_cache>"] = self.parts[..] { Some(function) } else { None }
    }

    /// Whether those dotted names lead to the holder, in that scope.
    pub fn is_meant_by(&self, target: &[&str], file: &SourceFile, scope: usize, caller: Caller) -> bool {
        let Some((&root, attributes)) = target.split_first().filter(|_| target.last() == Some(&self.name()))
        else {
            return false;
        };
        if self.is_native {
            return true;
        }
        let Some([before @ .., owner]) = self.parts.strip_suffix(attributes) else { return false };
        if matches!(root, "self" | "cls") {
            let class = file.class_around(scope);
            return class.is_some_and(|class| {
                caller.receiver == Some(owner)
                    || self.is_of_class(before, owner, file, class)
                    || self.is_only_class_with_name(file, class)
            });
        }
        // Two names in a row do not agree by chance.
        root == *owner && (!attributes.is_empty() || self.is_variable(before, file, scope, caller))
    }

    /// Whether the object at `owner`, after those parts of the path, is of that class.
    fn is_of_class(&self, before: &[&str], owner: &str, file: &SourceFile, class: usize) -> bool {
        let name = file.scopes[class].name.as_str();
        if let ("self" | "cls", [.., actual_class, method, LOCALS]) = (owner, before) {
            // The path has the object's own class, which may inherit both methods.
            return *actual_class == name
                || (file.has_method(class, method) && self.inherits(actual_class, name));
        }
        let constructs = |it: &Statement| it.tokens.windows(4).any(|words| words == [owner, "=", name, "("]);
        owner == name || self.files.iter().flat_map(|file| &file.statements).any(constructs)
    }

    /// An object that is made in a call's arguments has no name in the code that would tell its class.
    fn is_only_class_with_name(&self, file: &SourceFile, class: usize) -> bool {
        self.files.iter().all(|other| {
            let sets = other
                .statements
                .iter()
                .filter(|it| it.assigned().iter().any(|&at| it.token(at) == self.name()));
            sets.map(|it| other.class_around(it.scope))
                .all(|own| own == Some(class) && other.path() == file.path())
        })
    }

    fn has_function(&self, name: &str) -> bool {
        self.files.iter().flat_map(|file| &file.scopes).any(|scope| scope.name == name)
    }

    fn inherits(&self, class: &str, base: &str) -> bool {
        let mut statements = self.files.iter().flat_map(|file| &file.statements);
        statements.any(|it| it.keyword() == "class" && it.token(1) == class && it.mentions(base))
    }

    /// Whether the holder's name, used in that scope, is the variable that those parts of the path lead to.
    fn is_variable(&self, before: &[&str], file: &SourceFile, scope: usize, caller: Caller) -> bool {
        let (name, home) = (self.name(), file.scope_of(self.name(), scope));
        let is_imported_from =
            |module| file.bindings_of(name, MODULE).any(|it| it.is_import() && it.mentions(module));
        match before {
            _ if file.is_parameter(name, home) && caller.passes_holder => true,
            [] if home == MODULE => self.main.as_ref().is_none_or(|main| {
                main.path() == file.path() || main.bindings_of(name, MODULE).all(Statement::is_import)
            }),
            [.., module] if home == MODULE => module_name(file.path()) == *module || is_imported_from(module),
            [.., function, LOCALS] if self.has_function(function) => file.scopes[home].name == *function,
            // A suspended generator is named by whatever refers to it.
            [.., LOCALS] => file.statements_in(home).any(|it| it.mentions("yield")),
            [.., "__closure__"] => home != scope,
            _ => false,
        }
    }
}

fn module_name(path: &str) -> &str {
    file_name(path.trim_end_matches("__init__.py")).trim_end_matches(".py")
}
