//! Resolves the call sites of a real program, built and stripped in each of the usual ways.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use leakscan_symbols::{Resolver, resolve_missing};
use leakscan_trace::{Location, Module, ModuleId, Record, Symbol, Trace};
use tempfile::TempDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/callers.cpp");
const BUILD_ID: &str = "-Wl,--build-id=0xabcdef01";

struct Program {
    folder: TempDir,
    module: Module,
    addresses: Vec<u64>,
}

impl Program {
    fn build(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("app").to_str().unwrap().into();
        let build_id = if flags.contains(&BUILD_ID) { vec![0xab, 0xcd, 0xef, 0x01] } else { Vec::new() };
        let mut program = Self { folder, module: Module { path, build_id }, addresses: Vec::new() };
        program.compile(&[&["-DVARIANT=1"], flags].concat());
        program.addresses = program.run(&["./app"]).lines().map(|line| line.parse().unwrap()).collect();
        program
    }

    fn compile(&self, flags: &[&str]) {
        let fixed = ["c++", "-O2", "-fno-toplevel-reorder", "-Wl,--build-id=none", "-o", "app", SOURCE];
        self.run(&[&fixed, flags].concat());
    }

    fn run(&self, command: &[&str]) -> String {
        let output = Command::new(command[0]).args(&command[1..]).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn resolve(&self) -> Option<Vec<Vec<Symbol>>> {
        Resolver::new().with_debug_root(self.path("debug")).resolve(&self.module, &self.addresses)
    }
}

fn named(function: &str) -> Symbol {
    Symbol { function: function.into(), ..Symbol::default() }
}

fn with_lines() -> Option<Vec<Vec<Symbol>>> {
    let source = fs::read_to_string(SOURCE).unwrap();
    let at = |function: &str, mark: &str| Symbol {
        file: Some(SOURCE.into()),
        line: source.lines().position(|line| line.ends_with(mark)).map(|index| index as u32 + 1),
        ..named(function)
    };
    Some(vec![
        vec![at("void shapes::inner<int>(int)", "// inner"), at("shapes::outer(int)", "// outer")],
        vec![at("shapes::hidden()", "// hidden")],
    ])
}

fn nothing() -> Option<Vec<Vec<Symbol>>> {
    Some(vec![vec![], vec![]])
}

#[test]
fn dwarf_gives_lines_and_inlined_calls() {
    for flags in [&["-g"][..], &["-gdwarf-4", "-no-pie"], &["-g", "-gz=zlib"], &["-g", "-gz=zlib-gnu"]] {
        assert_eq!(Program::build(flags).resolve(), with_lines(), "{flags:?}");
    }
}

#[test]
fn symbol_tables_name_only_what_they_cover() {
    let (outer, hidden) = (named("shapes::outer(int)"), named("shapes::hidden()"));
    assert_eq!(Program::build(&[]).resolve(), Some(vec![vec![outer.clone()], vec![hidden]]));
    assert_eq!(Program::build(&["-s", "-rdynamic"]).resolve(), Some(vec![vec![outer], vec![]]));
}

#[test]
fn a_debug_link_counts_only_with_its_checksum() {
    let program = Program::build(&["-g"]);
    program.run(&["objcopy", "--only-keep-debug", "app", "app.debug"]);
    program.run(&["objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app"]);
    assert_eq!(program.resolve(), with_lines());

    let altered = [fs::read(program.path("app.debug")).unwrap(), vec![0]].concat();
    fs::write(program.path("app.debug"), altered).unwrap();
    assert_eq!(program.resolve(), nothing());
}

#[test]
fn a_debug_file_is_found_by_build_id_and_must_carry_it() {
    let program = Program::build(&["-g", BUILD_ID]);
    let debug = "debug/.build-id/ab/cdef01.debug";
    fs::create_dir_all(program.path(debug).parent().unwrap()).unwrap();
    program.run(&["objcopy", "--only-keep-debug", "--compress-debug-sections", "app", debug]);
    program.run(&["objcopy", "--strip-all", "app"]);
    assert_eq!(program.resolve(), with_lines());

    fs::copy(Program::build(&["-g"]).path("app"), program.path(debug)).unwrap();
    assert_eq!(program.resolve(), nothing());
}

#[test]
fn a_rebuilt_or_deleted_binary_gives_no_symbols() {
    for (before, after) in [(BUILD_ID, "-Wl,--build-id=0x1234"), ("-g", "-g"), ("-g", BUILD_ID)] {
        let program = Program::build(&["-g", before]);
        let mut resolver = Resolver::new();
        assert_eq!(resolver.resolve(&program.module, &program.addresses), with_lines());
        program.compile(&["-g", "-DVARIANT=2", after]);
        assert_eq!(resolver.resolve(&program.module, &program.addresses), None, "{before} {after}");
        fs::remove_file(&program.module.path).unwrap();
        assert_eq!(program.resolve(), None);
    }
}

#[test]
fn a_report_trusts_file_times_only_on_the_recording_machine() {
    let program = Program::build(&["-g"]);
    let resolved = |host: &str, started: SystemTime| {
        let mut trace = Trace::default();
        trace.run.host = host.into();
        trace.run.started_unix_ms =
            started.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64;
        trace.add(Record::Module(program.module.clone()));
        for &address in &program.addresses {
            trace.add(Record::Location(Location::Native { module: Some(ModuleId(0)), address }));
        }
        resolve_missing(&mut trace);
        trace.symbols.into_iter().collect::<Option<Vec<_>>>()
    };
    let here = program.run(&["uname", "-n"]);
    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    assert_eq!(resolved(here.trim(), now + hour), with_lines());
    assert_eq!(resolved(here.trim(), now - hour), None);
    assert_eq!(resolved("some-other-machine", now + hour), None);
}

#[test]
fn paths_that_are_not_binaries_are_refused_at_once() {
    let program = Program::build(&[]);
    program.run(&["mkfifo", "fifo"]);
    for path in [&program.path("fifo"), Path::new("/dev/zero"), Path::new(SOURCE), program.folder.path()] {
        let module = Module { path: path.to_str().unwrap().into(), build_id: vec![1] };
        assert_eq!(Resolver::new().resolve(&module, &[0]), None);
    }
}

#[test]
fn a_file_cut_or_scribbled_over_does_no_harm() {
    let program = Program::build(&["-g", BUILD_ID]);
    let whole = fs::read(&program.module.path).unwrap();
    for length in (0..whole.len()).step_by(997) {
        fs::write(&program.module.path, &whole).unwrap();
        let mut resolver = Resolver::new();
        assert_eq!(resolver.resolve(&program.module, &[]), Some(vec![]));
        fs::write(&program.module.path, &whole[..length]).unwrap();
        assert_eq!(resolver.resolve(&program.module, &program.addresses), None);
    }
    for position in (0..whole.len()).step_by(7) {
        let mut damaged = whole.clone();
        damaged[position] ^= 0xff;
        fs::write(&program.module.path, damaged).unwrap();
        assert!(program.resolve().is_none_or(|frames| frames.len() == program.addresses.len()));
    }
}
