//! Whose code a frame is.

use leakscan_trace::Trace;

use super::file_name;
use crate::{Frame, Language, Options, Role};

/// Parts of a path that mean installed or generated code.
const INSTALLED: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    ".egg/",
    "/usr/include/",
    "/usr/local/include/",
    "/usr/local/cuda",
    "/libtorch/",
    "/third_party/",
    "/_deps/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/cargo/registry/",
    "/nix/store/",
    "/__autograph_generated_file",
    "/torchinductor_",
];
const SYSTEM_FOLDERS: &[&str] = &[
    "/lib/",
    "/lib64/",
    "/bin/",
    "/sbin/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/local/lib/",
    "/usr/local/lib64/",
    "/opt/intel/",
    "/opt/nvidia/",
    "/opt/rocm",
];
const RUNTIME_LIBRARIES: &[&str] = &[
    "libc.so",
    "libc-",
    "libc++",
    "libstdc++",
    "libgcc_s",
    "libpthread",
    "libdl",
    "ld-",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
];
const RUNTIME_SOURCES: &[&str] =
    &["/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustc/", "/rustlib/", "/rust/deps/"];
const RUNTIME_FUNCTIONS: &[&str] =
    &["std::", "__gnu_cxx::", "__cxa_", "__libc_", "__rust", "__rdl_", "hashbrown::", "alloc::", "core::"];

/// Sorts the frames of one trace.
pub struct CodeOwners<'a> {
    options: &'a Options,
    /// The `lib` folders of the Python installations in use, which in conda hold every library.
    environments: Vec<&'a str>,
    /// The user's program has no file, so `<string>` is theirs and not generated code.
    inline_program: bool,
}

impl<'a> CodeOwners<'a> {
    pub fn new(trace: &'a Trace, options: &'a Options) -> Self {
        let lib_folder = |path: &'a str| path.find("/lib/python3").map(|at| &path[..at + "/lib/".len()]);
        let mut environments: Vec<_> =
            trace.modules.iter().filter_map(|module| lib_folder(&module.path)).collect();
        environments.sort_unstable();
        environments.dedup();
        // Only the first interpreter: `multiprocessing` starts its workers with `-c` as well.
        let is_python = |command: &&[String]| command.first().is_some_and(|name| is_interpreter(name));
        let command = trace.processes.iter().map(|process| &process.command[..]).find(is_python);
        let mut flags = command.into_iter().flatten().skip(1).take_while(|word| word.starts_with('-'));
        Self { options, environments, inline_program: flags.any(|flag| flag.ends_with('c')) }
    }

    /// None for leakscan's own frames, which no report shows.
    pub fn role(&self, frame: &Frame) -> Option<Role> {
        let (file, module) = (frame.file.as_deref().unwrap_or(""), frame.module.as_deref().unwrap_or(""));
        if is_leakscan(file, module) {
            return None;
        }
        let found = match frame.language {
            Language::Python => self.python_role(file),
            Language::Native => self.native_role(&frame.function, file, module),
        };
        let longest = |parts: &[String]| {
            parts.iter().filter(|part| file.contains(*part) || module.contains(*part)).map(String::len).max()
        };
        let (own, library) = (longest(&self.options.own_code), longest(&self.options.library_code));
        Some(match found {
            Role::Library if own > library => Role::Own,
            Role::Own if library > own => Role::Library,
            role => role,
        })
    }

    fn python_role(&self, file: &str) -> Role {
        let own = match file {
            "<string>" => self.inline_program,
            _ if file.starts_with('<') => file == "<stdin>" || file.contains("python-input-"),
            _ => !is_installed(file) && !is_console_script(file),
        };
        if own { Role::Own } else { Role::Library }
    }

    fn native_role(&self, function: &str, file: &str, module: &str) -> Role {
        let name = file_name(module);
        if is_interpreter(module) || module.contains("/lib-dynload/") || name.starts_with("libffi") {
            return Role::Interpreter;
        }
        if starts_with_any(name, RUNTIME_LIBRARIES) || is_runtime_code(function, file) {
            return Role::Runtime;
        }
        let elsewhere = |path: &str| is_installed(path) || starts_with_any(path, SYSTEM_FOLDERS);
        // A shared library without lines is most likely prebuilt, and its caller has a line to show.
        let prebuilt = file.is_empty() && (module.is_empty() || name.contains(".so"));
        if prebuilt || elsewhere(module) || elsewhere(file) || starts_with_any(module, &self.environments) {
            Role::Library
        } else {
            Role::Own
        }
    }
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn is_installed(path: &str) -> bool {
    INSTALLED.iter().any(|part| path.contains(part))
}

fn is_leakscan(file: &str, module: &str) -> bool {
    file.starts_with("<leakscan")
        || file.ends_with("/leakscan/__init__.py")
        || file_name(file) == "leakscan.h"
        || file_name(module).starts_with("libleakshim")
}

/// Such as `venv/bin/torchrun`.
fn is_console_script(file: &str) -> bool {
    file.rsplit_once('/').is_some_and(|(folder, name)| folder.ends_with("/bin") && !name.ends_with(".py"))
}

fn is_interpreter(path: &str) -> bool {
    let name = file_name(path);
    let is_version = |rest: &str| rest.chars().all(|c| c.is_ascii_digit() || ".dmt".contains(c));
    name.starts_with("libpython3") || name.strip_prefix("python").is_some_and(is_version)
}

/// Standard library code that was compiled into another module.
fn is_runtime_code(function: &str, file: &str) -> bool {
    if function == "_start" || function.starts_with("operator new") {
        true
    } else if file.is_empty() {
        starts_with_any(qualified_name(function), RUNTIME_FUNCTIONS)
    } else {
        RUNTIME_SOURCES.iter().any(|part| file.contains(part)) || function.starts_with("__rust")
    }
}

/// Skips the return type of a C++ template, and the bracket before a Rust trait method.
fn qualified_name(function: &str) -> &str {
    let (mut depth, mut start) = (0_i32, 0);
    for (at, c) in function.char_indices() {
        match c {
            '<' => depth += 1,
            '>' => depth -= 1,
            ' ' if depth == 0 => start = at + 1,
            '(' if depth == 0 => break,
            _ => {}
        }
    }
    function[start..].trim_start_matches('<')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role(options: &Options, function: &str, file: &str, module: &str) -> Option<Role> {
        let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let language = if module.is_empty() { Language::Python } else { Language::Native };
        let frame = Frame {
            function: function.into(),
            file: known(file),
            module: known(module),
            language,
            ..Frame::default()
        };
        CodeOwners::new(&Trace::default(), options).role(&frame)
    }

    #[test]
    fn frames_are_sorted_by_owner() {
        let (own, library, runtime) = (Some(Role::Own), Some(Role::Library), Some(Role::Runtime));
        for (function, file, module, expected) in [
            ("f", "train.py", "", own),
            ("f", "/usr/src/app/train.py", "", own),
            ("f", "/home/a/leakscan/examples/train.py", "", own),
            ("f", "<ipython-input-3-1f>", "", own),
            ("f", "/v/lib/python3.11/site-packages/keras/a.py", "", library),
            ("f", "/usr/lib/python3.9/queue.py", "", library),
            ("f", "<frozen importlib._bootstrap>", "", library),
            ("__init__", "<string>", "", library),
            ("f", "/v/bin/torchrun", "", library),
            ("f", "<leakscan hooks>", "", None),
            ("main", "/src/a.cpp", "/src/a", own),
            ("main", "", "/src/python_host", own),
            ("op", "/src/op.c", "/src/op.so", own),
            ("std::vector<int> load<int>(int)", "", "/src/a", own),
            ("void std::vector<int, A>::_M_realloc_insert<int>(int&&)", "", "/src/a", runtime),
            ("allocate", "/usr/include/c++/12/bits/new_allocator.h", "/src/a", runtime),
            ("alloc::alloc::alloc", "/rustc/5980/library/alloc/src/alloc.rs", "/src/a", runtime),
            ("strdup", "./string/strdup.c", "/usr/lib/x86_64-linux-gnu/libc.so.6", runtime),
            ("resize", "/usr/include/eigen3/Eigen/Core", "/src/a", library),
            ("f", "a.c", "/v/lib/python3.11/site-packages/numpy.libs/libopenblas.so", library),
            ("f", "", "/home/a/sdk/libsdk.so.2", library),
            ("list_resize", "Objects/listobject.c", "/home/a/bin/python3.13t", Some(Role::Interpreter)),
        ] {
            assert_eq!(
                role(&Options::default(), function, file, module),
                expected,
                "{function} {file} {module}"
            );
        }
    }

    #[test]
    fn the_longer_override_wins() {
        let options = Options {
            own_code: vec!["site-packages/mine".into()],
            library_code: vec!["site-packages/mine/vendor".into(), "/src/lib".into()],
            ..Options::default()
        };
        assert_eq!(role(&options, "f", "/v/site-packages/mine/a.py", ""), Some(Role::Own));
        assert_eq!(role(&options, "f", "/v/site-packages/mine/vendor/a.py", ""), Some(Role::Library));
        assert_eq!(role(&options, "f", "/src/lib/a.py", ""), Some(Role::Library));
    }
}
