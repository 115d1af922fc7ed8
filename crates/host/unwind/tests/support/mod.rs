//! A library of awkward frames, and a walker that checks itself against `backtrace`.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub mod arch;

use std::ffi::{CString, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;

use leakscan_unwind::{MAX_FRAMES, NativeStack, Registers, StackBounds, Unwinder, split_word};

pub type Frame = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, usize);

/// Calls `body` from inside `frame`.
pub fn through(frame: Frame, size: usize, mut body: &mut dyn FnMut()) {
    extern "C" fn call(body: *mut c_void) {
        // SAFETY: `through` passes a pointer to its `body`.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() }
    }
    // SAFETY: every frame calls its first argument with its second.
    unsafe { frame(call, (&raw mut body).cast(), size) }
}

pub fn compile(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    let output = folder.join(name);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/frames.c");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-O2", "-w", source]).args(flags).arg("-o").arg(&output);
    assert!(cc.status().unwrap().success());
    output
}

pub struct Library(*mut c_void);

impl Library {
    pub fn open(path: &Path) -> Self {
        let path = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the library has no constructors.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null());
        Self(handle)
    }

    pub fn frame(&self, name: &str) -> Frame {
        let name = CString::new(name).unwrap();
        // SAFETY: all the library's functions have this type.
        unsafe { std::mem::transmute::<*mut c_void, Option<Frame>>(libc::dlsym(self.0, name.as_ptr())) }
            .unwrap()
    }

    pub fn close(self) {
        // SAFETY: the handle is open, and its frames are not called again.
        assert_eq!(unsafe { libc::dlclose(self.0) }, 0);
    }
}

pub fn thread_bounds() -> StackBounds {
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are filled in before they are read.
    unsafe {
        let mut attributes = std::mem::zeroed();
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
        libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    StackBounds { low: low as u64, high: low as u64 + size as u64 }
}

/// One unwinder that uses `_dl_find_object` where there is one, and one that never does.
pub fn both_unwinders() -> [&'static Unwinder; 2] {
    // SAFETY: an unwinder is valid when zeroed.
    let both = [(); 2].map(|()| &*Box::leak(unsafe { Box::<Unwinder>::new_zeroed().assume_init() }));
    both[0].init();
    both
}

pub struct Walker {
    pub unwinder: &'static Unwinder,
    pub bounds: StackBounds,
    pub stack: Box<NativeStack>,
    pub unchanged: usize,
}

impl Walker {
    pub fn new(unwinder: &'static Unwinder) -> Self {
        Self { unwinder, bounds: thread_bounds(), stack: Box::default(), unchanged: 0 }
    }

    pub fn walk(&mut self, regs: Registers) {
        let before = (self.stack.words().to_vec(), self.stack.pointers().to_vec());
        self.unchanged = self.unwinder.walk(regs, self.bounds, &mut self.stack);
        assert_eq!(before.0[..self.unchanged], self.stack.words()[..self.unchanged]);
        assert_eq!(before.1[..self.unchanged], self.stack.pointers()[..self.unchanged]);
    }

    /// Walks from here, and requires the frames and stack pointers that libgcc finds.
    #[inline(never)]
    pub fn check(&mut self) {
        let regs = Registers::here();
        self.walk(regs);
        let mut expected = Vec::new();
        backtrace::trace(|frame| {
            expected.push((frame.ip() as u64, frame.sp() as u64));
            true
        });
        let here = expected.iter().position(|&(_, sp)| sp == regs.sp).unwrap();
        let mut expected: Vec<_> =
            expected.drain(here + 1..).filter(|&(ip, _)| ip != 0).take(MAX_FRAMES - 1).collect();

        let found = self.stack.words().iter().zip(self.stack.pointers()).rev().skip(1);
        let mut found: Vec<_> = found.map(|(&word, &sp)| (split_word(word).1 + 1, sp)).collect();
        // The frame after the signal trampoline made no call.
        if let Some(trampoline) = expected.iter().position(|&(ip, _)| is_sigreturn(ip)) {
            found[trampoline + 1].0 -= 1;
            // In place of its stack pointer, libgcc there gives the address of the saved registers.
            if cfg!(target_arch = "aarch64") {
                expected[trampoline + 1].1 = found[trampoline + 1].1;
            }
        }
        assert_eq!(found, expected);
    }
}

fn is_sigreturn(address: u64) -> bool {
    // SAFETY: the address is one that a call returns to, so code follows it.
    unsafe { *(address as *const [u8; 8]) == arch::SIGRETURN }
}
