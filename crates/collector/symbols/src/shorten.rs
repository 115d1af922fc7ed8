//! Cuts a demangled name down to what a reader needs.

const ANONYMOUS: &str = "(anonymous namespace)";
const OPERATOR: &str = "operator";

/// Drops the return type, the parameters and the template arguments of a C++ or Rust name. Other
/// names, such as Python's `<lambda>`, come back as they are.
///
/// ```
/// let name = "at::Tensor at::empty<float>(c10::ArrayRef<long>) const";
/// assert_eq!(leakscan_symbols::shorten(name), "at::empty<…>");
/// ```
pub fn shorten(name: &str) -> String {
    shorten_nested(name, true)
}

fn shorten_nested(name: &str, outermost: bool) -> String {
    if !name.contains("::") && !name.contains('(') && outermost {
        return name.into();
    }
    let mut short = String::new();
    let mut rest = name;
    // Until an operator or a parameter list, a space can only follow a return type.
    let mut in_return_type = outermost && name.contains('(');
    while let Some(next) = rest.chars().next() {
        let mut taken = next.len_utf8();
        if rest.starts_with(ANONYMOUS) {
            taken = ANONYMOUS.len();
            short.push_str("{anonymous}");
        } else if let Some(operator) = operator_at(rest).filter(|_| !ends_in_word(&short)) {
            taken = operator.len();
            short.push_str(operator);
            in_return_type = false;
        } else if next == '<' && short.is_empty() && outermost {
            // Rust's `<Type as Trait>::method`.
            taken = group_length(rest);
            let inner = &rest[1..taken];
            short = format!("<{}>", shorten_nested(inner.strip_suffix('>').unwrap_or(inner), false));
            in_return_type = false;
        } else if next == '<' {
            taken = group_length(rest);
            short.push_str("<…>");
        } else if next == '(' && outermost {
            taken = group_length(rest);
            taken += qualifiers_length(&rest[taken..]);
            in_return_type &= rest[taken..].starts_with(' ');
        } else if rest.starts_with("[abi:") {
            taken = rest.find(']').map_or(rest.len(), |end| end + 1);
        } else if next == ' ' && in_return_type {
            short.clear();
        } else {
            short.push(next);
        }
        rest = &rest[taken..];
    }
    short.trim_end().into()
}

fn ends_in_word(text: &str) -> bool {
    text.ends_with(is_word)
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// `operator` with its symbol, whose brackets open and close nothing.
fn operator_at(text: &str) -> Option<&str> {
    const BRACKETED: [&str; 12] = ["()", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let after = text.strip_prefix(OPERATOR).filter(|after| !after.starts_with(is_word))?;
    let symbol = BRACKETED.iter().find(|symbol| after.starts_with(**symbol));
    Some(&text[..OPERATOR.len() + symbol.map_or(0, |symbol| symbol.len())])
}

/// The length of the bracketed group that `text` begins with: all of it, if the name was cut.
fn group_length(text: &str) -> usize {
    let (open, close) = if text.starts_with('<') { (b'<', b'>') } else { (b'(', b')') };
    let bytes = text.as_bytes();
    let (mut depth, mut parentheses, mut index) = (0, 0, 0);
    while index < bytes.len() {
        if let Some(operator) = text.get(index..).and_then(operator_at) {
            index += operator.len();
            continue;
        }
        let byte = bytes[index];
        // Within template arguments, comparisons are in parentheses.
        let counts = open == b'(' || (parentheses == 0 && !bytes[..index].ends_with(b"-"));
        parentheses += i32::from(byte == b'(') - i32::from(byte == b')');
        depth += i32::from(counts && byte == open) - i32::from(counts && byte == close);
        index += 1;
        if depth == 0 {
            break;
        }
    }
    index
}

fn qualifiers_length(text: &str) -> usize {
    let mut rest = text;
    while let Some(after) = [" const", " volatile", " &&", " &"].iter().find_map(|q| rest.strip_prefix(q)) {
        rest = after;
    }
    text.len() - rest.len()
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn keeps_what_identifies_the_function() {
        for (full, short) in [
            ("malloc", "malloc"),
            ("<lambda>", "<lambda>"),
            ("Model.fit.<locals>.step", "Model.fit.<locals>.step"),
            ("leak(int, char const*)", "leak"),
            ("operator new(unsigned long)", "operator new"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("unsigned long* make<long>(int)", "make<…>"),
            ("std::map<int, std::vector<int> >::operator[](int const&)", "std::map<…>::operator[]"),
            ("A::operator<(A const&) const", "A::operator<"),
            ("A::operator bool() const", "A::operator bool"),
            ("B<&A::operator<, (1>2)>::run()", "B<…>::run"),
            ("(anonymous namespace)::Pool::grow[abi:cxx11]()", "{anonymous}::Pool::grow"),
            ("f(int) const::{lambda(int)#1}::operator()(int) const", "f::{lambda#1}::operator()"),
            ("decltype (g(1)) call<int>(int)", "call<…>"),
            ("cooperator::operators(int)", "cooperator::operators"),
            ("Eigen::run<Eigen::Map<float, …", "Eigen::run<…>"),
            ("alloc::vec::Vec<T,A>::push", "alloc::vec::Vec<…>::push"),
            ("<alloc::vec::Vec<T> as core::Clone>::clone", "<alloc::vec::Vec<…> as core::Clone>::clone"),
            ("app::main::{{closure}}", "app::main::{{closure}}"),
        ] {
            assert_eq!(shorten(full), short, "{full}");
        }
    }
}
