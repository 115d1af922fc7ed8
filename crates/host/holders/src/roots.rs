//! Where paths begin: modules, and the frames of all threads.

use core::iter::successors;
use core::ops::ControlFlow;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_cpython::{FrameStep, PyStr};

use crate::PythonRuntime;
use crate::classes::TypeKind;
use crate::graph::{Graph, ReferenceRoot};
use crate::memory::{WORD, read_unchecked, words_at};
use crate::object::Object;
use crate::table::MappedVec;

/// From 3.14 the low bits of a frame's references are a tag.
const UNTAGGED: usize = !3;
const MAX_FRAMES: usize = 1 << 16;

/// A frame of a running or suspended function.
#[derive(Clone, Copy)]
pub struct PythonFrame {
    address: usize,
    code: Object,
}

impl PythonFrame {
    /// The frame of a frame object, or from 3.11 that of a generator.
    pub fn from_object(runtime: &PythonRuntime, object: Object, kind: TypeKind) -> Option<Self> {
        let layout = runtime.layout;
        // SAFETY: the kind says what the object is. A generator that has finished keeps a stale code
        // pointer, hence the check.
        unsafe {
            let address = match (kind, layout.version.minor) {
                (TypeKind::Frame, ..=10) => object.address(),
                (TypeKind::Frame, _) => object.read_word(1),
                (TypeKind::Generator, 11..) => object.address() + layout.generator_frame,
                _ => return None,
            };
            let code = Object::from_untrusted_address(
                runtime,
                read_unchecked::<usize>(address + layout.frame_code) & UNTAGGED,
            )?;
            (code.class().object().address() == runtime.code_type).then_some(Self { address, code })
        }
    }

    /// The names of its variables, and the words that hold their values.
    pub fn variables(self) -> impl Iterator<Item = (PyStr<'static>, usize)> {
        variable_names(self.code)
            .enumerate()
            .filter_map(move |(index, name)| Some((name?, self.slot_value(index))))
    }

    /// Its value stack. Nothing says how much of that is in use, so some words are stale.
    fn value_stack(self) -> impl Iterator<Item = usize> {
        // SAFETY: it is a code object.
        let size = unsafe { self.code.read_field::<u32>(self.code.layout.code_stack_size) } as usize;
        let first = variable_names(self.code).count();
        (first..first + size).map(move |index| self.slot_value(index))
    }

    fn slot_value(self, index: usize) -> usize {
        // SAFETY: a frame has room for its code's variables and value stack.
        UNTAGGED
            & unsafe {
                read_unchecked::<usize>(self.address + self.code.layout.frame_variables + index * WORD)
            }
    }
}

/// A code object's variables in the order of a frame's slots. Those of its closure come last.
pub fn variable_names(code: Object) -> impl Iterator<Item = Option<PyStr<'static>>> {
    // SAFETY: callers pass a code object, which has tuples there.
    let tuples =
        code.layout.code_variables.iter().filter_map(move |offset| unsafe { code.child_at(*offset) });
    tuples.flat_map(Object::tuple_items).map(|name| name?.as_text())
}

fn thread_states(runtime: &PythonRuntime) -> impl Iterator<Item = usize> {
    // SAFETY: it only reads a link, and no thread is left to change the list.
    let (first, next) =
        (unsafe { (runtime.first_thread)(runtime.interpreter.load(Relaxed)) }, runtime.next_thread);
    let some = |thread: usize| (thread != 0).then_some(thread);
    // SAFETY: as above.
    successors(some(first), move |&thread| some(unsafe { next(thread) }))
}

/// Outermost first, since a caller's name for an object says more than a callee's `self`.
fn each_frame(graph: &mut Graph, visit: impl Fn(&mut Graph, PythonFrame, PyStr<'static>)) -> Option<()> {
    let (runtime, mut frames) = (graph.runtime, MappedVec::new(MAX_FRAMES)?);
    for thread in thread_states(runtime) {
        frames.clear();
        // SAFETY: the thread is stopped for as long as the graph exists, and its frames keep their code.
        graph.try_step(|_| unsafe {
            runtime.layout.walk_frames(thread, runtime.code_type, |step| {
                if let FrameStep::Frame { code, frame, .. } = step {
                    let name: PyStr<'static> = core::mem::transmute(code.name());
                    let code = Object::new(runtime.layout, code.address());
                    if frames.push((PythonFrame { address: frame, code }, name)).is_none() {
                        return ControlFlow::Break(());
                    }
                }
                ControlFlow::Continue(())
            });
        });
        for &(frame, function) in frames.iter().rev() {
            graph.try_step(|graph| visit(graph, frame, function));
        }
    }
    Some(())
}

/// Adds the roots that have names. Of two equally short paths, the earlier root's is given.
pub fn add_named(graph: &mut Graph) {
    let runtime = graph.runtime;
    // SAFETY: the host says that it is `sys.modules`.
    let modules = unsafe { Object::new(runtime.layout, runtime.modules()) };
    let add_modules = |graph: &mut Graph, main: bool| {
        for (name, module) in
            modules.dict_items(runtime).filter_map(|(key, value)| Some((key.as_text()?, value)))
        {
            if name.utf8().eq(*b"__main__") == main {
                let (root, class) =
                    (ReferenceRoot::Module((!main).then_some(name)), graph.classes.class_of(module));
                crate::references::instance_dict(module, class)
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
            if let Some(value) = unsafe { Object::from_untrusted_address(runtime, value) }
                .filter(|_| graph.budget.spend_steps(64))
            {
                graph.add_root(value, ReferenceRoot::Variable { function, name });
            }
        }
    });
    add_modules(graph, false);
    each_frame(graph, |graph, frame, _| {
        // SAFETY: a frame has its globals there.
        let globals = unsafe {
            frame.code.referenced_object(read_unchecked(frame.address + runtime.layout.frame_globals))
        };
        globals.into_iter().for_each(|globals| graph.add_root(globals, ReferenceRoot::Globals));
    });
    if walked.is_none() {
        graph.budget.mark_incomplete(crate::budget::IncompleteScan::Room);
    }
}

/// Adds the roots from value stacks and thread states. Those words may be stale, so one counts only if its
/// object has a reference that the scan could not account for.
pub fn add_unnamed(graph: &mut Graph) {
    let adopt = |graph: &mut Graph, address: usize, root: ReferenceRoot| {
        if let Some(position) = graph.find_unexplained(address) {
            graph.promote_to_root(position, root);
        }
    };
    each_frame(graph, |graph, frame, function| {
        frame.value_stack().for_each(|address| adopt(graph, address, ReferenceRoot::Temporary { function }));
    });
    for thread in thread_states(graph.runtime) {
        for &address in words_at(thread, (graph.runtime.layout.thread_bytes / WORD).min(128)) {
            // Up to 3.10 one of them is the running frame, whose values have better names.
            let object = graph.nodes.position_of(address).and_then(|position| graph.node_at(position));
            if object.is_some_and(|(object, _)| graph.classes.class_of(object).kind != TypeKind::Frame) {
                adopt(graph, address, ReferenceRoot::ThreadState);
            }
        }
    }
}
