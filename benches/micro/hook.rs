//! A `malloc` and `free` through the real shim, beside glibc's own.

use std::env;
use std::ffi::c_void;
use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::process::Command;

use criterion::Criterion;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

/// The shim can only be preloaded, so the benchmark starts itself again.
pub fn run_under_the_shim() {
    if env::var_os("LEAKSCAN_RUN").is_none() {
        let program = env::current_exe().unwrap();
        let leakscan = program.ancestors().nth(2).unwrap().join("leakscan");
        let error = Command::new(&leakscan)
            .args(["run", "-o", "/dev/null", "--"])
            .arg(program)
            .args(env::args_os().skip(1))
            .exec();
        panic!("cannot run {}: {error}", leakscan.display());
    }
}

pub fn bench(criterion: &mut Criterion) {
    type Allocator = (unsafe extern "C" fn(usize) -> *mut c_void, unsafe extern "C" fn(*mut c_void));
    let allocators: [(&str, Allocator); 2] =
        [("glibc", (__libc_malloc, __libc_free)), ("shim", (libc::malloc, libc::free))];
    for (name, allocator) in allocators {
        let (malloc, free) = black_box(allocator);
        // SAFETY: each block is freed once, by the allocator that made it.
        let pair = || unsafe { free(malloc(100)) };
        criterion.bench_function(&format!("malloc and free/{name}"), |bencher| bencher.iter(pair));
    }
}
