//! Where paths begin: modules, and the frames of all threads.

use core::iter::successors;
use core::ops::ControlFlow;

use leakscan_cpython::{Step, Text};

use crate::Host;
use crate::classes::Kind;
use crate::graph::{Graph, Root};
use crate::memory::{WORD, peek, read};
use crate::object::Object;
use crate::table::Array;

/// From 3.14 the low bits of a frame's references are a tag.
const UNTAGGED: usize = !3;
const MAX_FRAMES: usize = 1 << 16;

/// A frame of a running or suspended function.
#[derive(Clone, Copy)]
pub struct Frame {
    address: usize,
    code: Object,
}

impl Frame {
    /// The frame of a frame object, or from 3.11 that of a generator.
    pub fn of(host: &Host, object: Object, kind: Kind) -> Option<Self> {
        let layout = host.layout;
        // SAFETY: the kind says what the object is. A generator that has finished keeps a stale code
        // pointer, hence the check.
        unsafe {
            let address = match (kind, layout.version.minor) {
                (Kind::Frame, ..=10) => object.address(),
                (Kind::Frame, _) => object.word(1),
                (Kind::Generator, 11..) => object.address() + layout.generator_frame,
                _ => return None,
            };
            let code = Object::checked(host, read::<usize>(address + layout.frame_code) & UNTAGGED)?;
            (code.class().object().address() == host.code_type).then_some(Self { address, code })
        }
    }

    /// The names of its variables, and the words that hold their values.
    pub fn variables(self) -> impl Iterator<Item = (Text<'static>, usize)> {
        variable_names(self.code).enumerate().filter_map(move |(index, name)| Some((name?, self.slot(index))))
    }

    /// Its value stack. Nothing says how much of that is in use, so some words are stale.
    fn temporaries(self) -> impl Iterator<Item = usize> {
        // SAFETY: it is a code object.
        let size = unsafe { self.code.field::<u32>(self.code.layout.code_stack_size) } as usize;
        let first = variable_names(self.code).count();
        (first..first + size).map(move |index| self.slot(index))
    }

    fn slot(self, index: usize) -> usize {
        // SAFETY: a frame has room for its code's variables and value stack.
        UNTAGGED & unsafe { read::<usize>(self.address + self.code.layout.frame_variables + index * WORD) }
    }
}

/// A code object's variables in the order of a frame's slots. Those of its closure come last.
pub fn variable_names(code: Object) -> impl Iterator<Item = Option<Text<'static>>> {
    // SAFETY: callers pass a code object, which has tuples there.
    let tuples = code.layout.code_variables.iter().filter_map(move |offset| unsafe { code.child(*offset) });
    tuples.flat_map(Object::tuple_items).map(|name| name?.as_text())
}

fn threads(host: &Host) -> impl Iterator<Item = usize> {
    // SAFETY: a thread that ends leaves the list while it holds the GIL. Native code may delete an idle
    // state without it, which `faulthandler` and debuggers take the same chance on.
    let (first, next) = (unsafe { (host.first_thread)(host.interpreter) }, host.next_thread);
    let some = |thread: usize| (thread != 0).then_some(thread);
    // SAFETY: as above.
    successors(some(first), move |&thread| some(unsafe { next(thread) }))
}

/// Outermost first, since a caller's name for an object says more than a callee's `self`.
fn each_frame(graph: &mut Graph, visit: impl Fn(&mut Graph, Frame, Text<'static>)) -> Option<()> {
    let (host, mut frames) = (graph.host, Array::new(MAX_FRAMES)?);
    for thread in threads(host) {
        frames.clear();
        // SAFETY: the thread is stopped for as long as the graph exists, and its frames keep their code.
        unsafe {
            host.layout.walk(thread, host.code_type, |step| {
                if let Step::Frame { code, frame, .. } = step {
                    let name: Text<'static> = core::mem::transmute(code.name());
                    frames.push((
                        Frame { address: frame, code: Object::new(host.layout, code.address()) },
                        name,
                    ));
                }
                ControlFlow::Continue(())
            });
        }
        frames.iter().rev().for_each(|&(frame, function)| visit(graph, frame, function));
    }
    Some(())
}

/// Adds the roots that have names. Of two equally short paths, the earlier root's is given.
pub fn add_named(graph: &mut Graph) {
    let host = graph.host;
    // SAFETY: the host says that it is `sys.modules`.
    let modules = unsafe { Object::new(host.layout, host.modules) };
    let add_modules = |graph: &mut Graph, main: bool| {
        for (name, module) in
            modules.dict_items(host).filter_map(|(key, value)| Some((key.as_text()?, value)))
        {
            if name.utf8().eq(*b"__main__") == main {
                let (root, class) = (Root::Module((!main).then_some(name)), graph.classes.of(module));
                crate::references::namespace(module, class)
                    .into_iter()
                    .for_each(|it| graph.add_root(it, root));
                graph.add_root(module, root);
            }
        }
    };
    add_modules(graph, true);
    let walked = each_frame(graph, |graph, frame, function| {
        for (name, value) in frame.variables() {
            // SAFETY: the graph exists.
            if let Some(value) = unsafe { Object::checked(host, value) }.filter(|_| graph.budget.spend(64)) {
                graph.add_root(value, Root::Variable { function, name });
            }
        }
    });
    add_modules(graph, false);
    each_frame(graph, |graph, frame, _| {
        // SAFETY: a frame has its globals there.
        let globals = unsafe { frame.code.referent(read(frame.address + host.layout.frame_globals)) };
        globals.into_iter().for_each(|globals| graph.add_root(globals, Root::Globals));
    });
    if walked.is_none() {
        graph.budget.fall_short(crate::budget::Shortfall::Room);
    }
}

/// Adds the roots in words that may be stale, which count only if an object lacks a reference.
pub fn add_unnamed(graph: &mut Graph) {
    let adopt = |graph: &mut Graph, address: usize, root: Root| {
        if let Some(position) = graph.loose(address) {
            graph.adopt_as(position, root);
        }
    };
    each_frame(graph, |graph, frame, function| {
        frame.temporaries().for_each(|address| adopt(graph, address, Root::Temporary { function }));
    });
    for thread in threads(graph.host) {
        let mut buffer = [0; 128];
        for &address in peek(thread, &mut buffer).iter().take(graph.host.layout.thread_bytes / WORD) {
            // Up to 3.10 one of them is the running frame, whose values have better names.
            let object = graph.nodes.find(address).and_then(|position| graph.node(position));
            if object.is_some_and(|(object, _)| graph.classes.of(object).kind != Kind::Frame) {
                adopt(graph, address, Root::ThreadState);
            }
        }
    }
}
