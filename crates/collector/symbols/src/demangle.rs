//! Turns linker names into the names in the source.

use std::fmt::{self, Write};

/// Expression templates demangle to megabytes. Nobody reads past this, and traces stay small.
const MAX_NAME_BYTES: usize = 4096;

pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// The parts that a compiler splits from a function, such as `.cold` and `.isra.0`, get its name.
pub fn demangle(name: &str) -> String {
    let mut output = Bounded(String::new());
    // A write fails only when the name is too long, which `output` records, so errors can be ignored.
    if let Ok(rust) = rustc_demangle::try_demangle(name).map_err(drop).and_then(only_rust) {
        _ = write!(output, "{rust:#}");
    } else if !demangle_cpp(without_suffix(name), &mut output) {
        output.0.clear();
        // glibc calls its own functions through aliases with this prefix.
        _ = output.write_str(without_suffix(name).trim_start_matches("__GI_"));
    }
    output.0
}

/// The C++ type whose run-time type information has that name.
pub fn demangle_type(name: &str) -> Option<String> {
    // GCC marks a type with internal linkage by a star.
    let symbol = demangle(&format!("_ZTS{}", name.trim_start_matches('*')));
    symbol.strip_prefix("typeinfo name for ").map(str::to_owned)
}

/// Rust's older scheme is a subset of C++'s, told apart by the hash at its end.
fn only_rust(name: rustc_demangle::Demangle<'_>) -> Result<rustc_demangle::Demangle<'_>, ()> {
    let mangled = name.as_str();
    if mangled.starts_with("_R") || mangled.contains("17h") { Ok(name) } else { Err(()) }
}

fn demangle_cpp(name: &str, output: &mut Bounded) -> bool {
    let parsing = cpp_demangle::ParseOptions::default().recursion_limit(192);
    let printing = cpp_demangle::DemangleOptions::new().recursion_limit(256);
    name.starts_with("_Z")
        && cpp_demangle::Symbol::new_with_options(name, &parsing).is_ok_and(|symbol| {
            symbol.structured_demangle(output, &printing).is_ok() || output.0.ends_with('…')
        })
}

fn without_suffix(name: &str) -> &str {
    const SUFFIXES: [&str; 9] =
        ["@", ".cold", ".constprop.", ".isra.", ".llvm.", ".localalias", ".lto_priv.", ".part.", ".__uniq."];
    let end = SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).filter(|&index| index > 0).min();
    &name[..end.unwrap_or(name.len())]
}

/// Takes text up to the limit, then ends it with an ellipsis and refuses more.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_NAME_BYTES.saturating_sub(self.0.len());
        if text.len() <= room {
            self.0.push_str(text);
            return Ok(());
        }
        if !self.0.ends_with('…') {
            self.0.push_str(&text[..text.floor_char_boundary(room)]);
            self.0.push('…');
        }
        Err(fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_the_source() {
        for (mangled, plain) in [
            ("_ZN3c109alloc_cpuEm", "c10::alloc_cpu(unsigned long)"),
            ("_ZN3c109alloc_cpuEm.isra.0.cold", "c10::alloc_cpu(unsigned long)"),
            ("_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE", "alloc::raw_vec::finish_grow"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("list_resize.part.0", "list_resize"),
            ("pthread_create@@GLIBC_2.34", "pthread_create"),
            ("__GI___libc_malloc", "__libc_malloc"),
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(mangled), plain);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut() {
        let mut mangled = String::from("_Z1f1AIiE");
        for step in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars() {
            mangled += &format!("S_IS{step}_S{step}_E");
        }
        let plain = demangle(&mangled);
        assert!(plain.starts_with("f(A<int>, A<A<int>, A<int> >") && plain.ends_with('…'), "{plain}");
        assert!(plain.len() <= MAX_NAME_BYTES + '…'.len_utf8());
    }
}
