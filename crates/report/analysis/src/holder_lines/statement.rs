//! What one statement binds, calls and adds to.

use super::tokens::is_word;

/// The methods by which the usual containers of Python and C++ take in more.
const ADDING_METHODS: &[&str] = &[
    "add",
    "append",
    "appendleft",
    "emplace",
    "emplace_back",
    "emplace_front",
    "extend",
    "extendleft",
    "insert",
    "insert_or_assign",
    "push",
    "push_back",
    "push_front",
    "put",
    "put_nowait",
    "resize",
    "setdefault",
    "try_emplace",
    "update",
    "write",
];

/// A simple statement, or the head of a compound one.
pub struct Statement {
    pub first_line: u32,
    pub last_line: u32,
    /// Its position among its file's scopes.
    pub scope: usize,
    pub tokens: Vec<String>,
}

/// A place where a statement puts something into a container.
pub struct Addition<'a> {
    /// The names that lead to the container: `self` and `rows` for `self.rows[key]`.
    pub target: Vec<&'a str>,
    pub value: &'a [String],
}

pub struct Call<'a> {
    /// The name before the dot, if it is a method.
    pub receiver: Option<&'a str>,
    pub function: &'a str,
    pub arguments: &'a [String],
}

impl Statement {
    /// Empty beyond either end.
    pub fn token(&self, position: usize) -> &str {
        self.tokens.get(position).map_or("", String::as_str)
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token == word)
    }

    /// Its first word, after any `async`.
    pub fn keyword(&self) -> &str {
        self.token(usize::from(self.token(0) == "async"))
    }

    pub fn is_import(&self) -> bool {
        matches!(self.keyword(), "import" | "from")
    }

    pub fn additions(&self) -> impl Iterator<Item = Addition<'_>> {
        let starts = (0..self.tokens.len()).filter(|&at| is_word(self.token(at)) && !self.is_member(at));
        starts.filter_map(|start| self.addition_at(start))
    }

    pub fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        let names = (0..self.tokens.len()).filter(|&at| is_word(self.token(at)) && self.token(at + 1) == "(");
        names.map(|at| Call {
            receiver: self.is_member(at).then(|| self.token(at.wrapping_sub(2))),
            function: self.token(at),
            arguments: self.tokens.get(at + 2..self.closing(at + 1)).unwrap_or_default(),
        })
    }

    /// The positions of the names that it gives a value to: variables, and the last names of attributes.
    pub fn assigned(&self) -> Vec<usize> {
        let top_level = || outside_brackets(&self.tokens);
        let end = match self.keyword() {
            "for" => top_level().find(|&at| self.token(at) == "in"),
            "with" | "except" => {
                return (1..self.tokens.len()).filter(|&at| self.token(at - 1) == "as").collect();
            }
            _ => top_level().filter(|&at| is_assignment(self.token(at))).last().map(|last| {
                // What follows a colon is the type.
                top_level().find(|&at| self.token(at) == ":").map_or(last, |colon| colon.min(last))
            }),
        };
        let (end, mut names, mut at) = (end.unwrap_or(0), Vec::new(), 0);
        while at < end {
            let next = self.token(at + 1);
            if is_word(self.token(at)) && (at + 1 == end || matches!(next, "," | ")" | "=")) {
                names.push(at);
            }
            at = if self.token(at) == "[" { self.closing(at) + 1 } else { at + 1 };
        }
        names
    }

    /// The variable that it declares with a constructor's arguments, as `std::vector<char> buffer(size)` does.
    pub fn constructed(&self) -> Option<&str> {
        let at = self.tokens.iter().position(|token| token == "(")?.checked_sub(1)?;
        let before = self.token(at.checked_sub(1)?);
        (before == ">" || (is_word(before) && !matches!(before, "return" | "new" | "else")))
            .then(|| self.token(at))
    }

    /// Whether it gives that variable a value.
    pub fn binds(&self, name: &str) -> bool {
        match self.keyword() {
            _ if !self.mentions(name) => false,
            "import" | "from" => true,
            "def" | "class" => self.calls().next().map_or(self.token(1), |call| call.function) == name,
            _ => self.assigned().into_iter().any(|at| self.token(at) == name && !self.is_member(at)),
        }
    }

    /// Whether the name at that position follows a dot or an arrow.
    pub fn is_member(&self, position: usize) -> bool {
        matches!(self.token(position.wrapping_sub(1)), "." | "->")
    }

    fn addition_at(&self, start: usize) -> Option<Addition<'_>> {
        let (mut target, mut at) = (vec![self.token(start)], start + 1);
        loop {
            let after_name = at;
            while self.token(at) == "[" {
                at = self.closing(at) + 1;
            }
            let (value, next) = (self.tokens.get(after_name..)?, self.token(at + 1));
            let adds = match self.token(at) {
                "." | "->" if self.token(at + 2) == "(" => ADDING_METHODS.contains(&next),
                "." | "->" => {
                    target.push(next);
                    at += 2;
                    continue;
                }
                "+=" | "|=" => true,
                // `rows = rows + [row]` adds too.
                "=" => {
                    at > after_name
                        || (start == 0 && value.iter().any(|word| Some(&&**word) == target.last()))
                }
                _ => false,
            };
            return adds.then_some(Addition { target, value });
        }
    }

    /// The position of the bracket that closes the one at `opening`, or else the end.
    fn closing(&self, opening: usize) -> usize {
        let mut depth = 0;
        let closes = |&at: &usize| {
            depth += nesting_of(self.token(at));
            depth <= 0
        };
        (opening..self.tokens.len()).find(closes).unwrap_or(self.tokens.len())
    }
}

impl Call<'_> {
    /// Whether one whole argument is that variable, or an attribute of that name.
    pub fn passes(&self, name: &str) -> bool {
        let is_last = |at: usize| self.arguments.get(at + 1).is_none_or(|next| next == ",");
        outside_brackets(self.arguments).any(|at| self.arguments[at] == name && is_last(at))
    }
}

/// 1 for a bracket that opens, -1 for one that closes, and otherwise 0.
pub fn nesting_of(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[" | "{")) - i32::from(matches!(token, ")" | "]" | "}"))
}

/// The positions of the tokens that no bracket encloses.
pub fn outside_brackets(tokens: &[String]) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (0..tokens.len()).filter(move |&at| {
        depth += nesting_of(&tokens[at]);
        depth == 0
    })
}

fn is_assignment(token: &str) -> bool {
    token.ends_with('=') && !matches!(token, "==" | "!=" | "<=" | ">=")
}
