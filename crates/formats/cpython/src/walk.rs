//! The frames of the calling thread.

use core::ops::ControlFlow;

use crate::memory::{is_plausible, read_field};
use crate::{CodeObject, Layout};

/// Bounds a walk, in case the frames' links form a cycle.
const MAX_LINKS: usize = 1 << 14;
/// From 3.14 the low bits of a frame's code pointer are a tag.
pub(crate) const POINTER_TAG: usize = 3;
pub(crate) const INSTRUCTION_BYTES: usize = 2;

/// What a walk finds, from the innermost frame outwards.
#[derive(Clone, Copy, Debug)]
pub enum FrameStep<'a> {
    /// A running Python function.
    Frame {
        /// Its code.
        code: CodeObject<'a>,
        /// How many bytes into the bytecode it is, if it has begun.
        offset: Option<u32>,
        /// Where the frame is.
        frame: usize,
    },
    /// The frames since the previous entry run inside one native call of `_PyEval_EvalFrameDefault`. From
    /// 3.11 this has an address in that call's stack frame. Earlier versions make one call for every Python
    /// frame, and need none.
    Entry(Option<usize>),
}

impl Layout {
    /// Visits the frames that `sys._getframe` would, until `visit` breaks. It stops early at a frame
    /// that makes no sense.
    ///
    /// # Safety
    /// `thread` is the calling or a stopped thread's `PyThreadState`, in an interpreter of this layout whose
    /// `PyCode_Type` is at `code_type`. No other thread frees it meanwhile, as finalization does, and
    /// no [`CodeObject`] is kept past the visit.
    #[inline(always)]
    pub unsafe fn walk_frames(
        &self,
        thread: usize,
        code_type: usize,
        visit: impl FnMut(FrameStep<'_>) -> ControlFlow<()>,
    ) {
        let mut walk = FrameWalker { layout: self, code_type, visit };
        // SAFETY: the caller promises a live thread state, whose frames are followed as its version links them.
        unsafe {
            let top = read_field(thread, self.thread_frame);
            let _ = match self.version.minor {
                ..=10 => walk.frame_objects(top),
                11 | 12 if !is_plausible(top) => return,
                11 => walk.walk_cframes(top),
                12 => walk.entry_frames(read_field(top, self.cframe_frame)),
                _ => walk.entry_frames(top),
            };
        }
    }
}

/// Its methods are unsafe because they take the address of a live frame of the calling thread.
struct FrameWalker<'a, Visit> {
    layout: &'a Layout,
    code_type: usize,
    visit: Visit,
}

impl<'a, Visit: FnMut(FrameStep<'_>) -> ControlFlow<()>> FrameWalker<'a, Visit> {
    /// Up to 3.10.
    #[inline(always)]
    unsafe fn frame_objects(&mut self, mut frame: usize) -> ControlFlow<()> {
        let unit = if self.layout.version.minor == 10 { INSTRUCTION_BYTES as u32 } else { 1 };
        for _ in 0..MAX_LINKS {
            proceed_if(is_plausible(frame))?;
            // SAFETY: a live frame links to a live frame or to null.
            unsafe {
                let code = self.code_of(frame)?;
                let index = u32::try_from(read_field::<i32>(frame, self.layout.frame_instruction));
                (self.visit)(FrameStep::Frame { code, offset: index.ok().map(|index| index * unit), frame })?;
                frame = read_field(frame, self.layout.frame_previous);
            }
            (self.visit)(FrameStep::Entry(None))?;
        }
        ControlFlow::Continue(())
    }

    /// 3.11, where each native call has a `_PyCFrame`. A call's frames end where its caller's begin:
    /// the `is_entry` flag is wrong while an exception is thrown into a generator.
    #[inline(always)]
    unsafe fn walk_cframes(&mut self, mut cframe: usize) -> ControlFlow<()> {
        let layout = self.layout;
        // SAFETY: live frames and cframes link to live ones or to null.
        unsafe {
            let mut frame = read_field(cframe, layout.cframe_frame);
            for _ in 0..MAX_LINKS {
                let outer = read_field(cframe, layout.cframe_previous);
                if is_plausible(outer) && frame == read_field(outer, layout.cframe_frame) {
                    (self.visit)(FrameStep::Entry(Some(cframe)))?;
                    cframe = outer;
                } else {
                    proceed_if(is_plausible(frame))?;
                    self.interpreter_frame(frame)?;
                    frame = read_field(frame, layout.frame_previous);
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// From 3.12, where each native call links in a frame of its own that lives on the C stack.
    #[inline(always)]
    unsafe fn entry_frames(&mut self, mut frame: usize) -> ControlFlow<()> {
        for _ in 0..MAX_LINKS {
            proceed_if(is_plausible(frame))?;
            // SAFETY: a live frame links to a live frame or to null.
            unsafe {
                if read_field::<u8>(frame, self.layout.frame_owner) > self.layout.last_python_owner {
                    (self.visit)(FrameStep::Entry(Some(frame)))?;
                } else {
                    self.interpreter_frame(frame)?;
                }
                frame = read_field(frame, self.layout.frame_previous);
            }
        }
        ControlFlow::Continue(())
    }

    /// From 3.11. Like the interpreter, it skips a frame that is still being set up, so a new
    /// generator or closure cell belongs to the line that made the call.
    #[inline(always)]
    unsafe fn interpreter_frame(&mut self, frame: usize) -> ControlFlow<()> {
        let layout = self.layout;
        // SAFETY: fields of a live frame and of its code.
        unsafe {
            let code = self.code_of(frame)?;
            let instruction: usize = read_field(frame, layout.frame_instruction);
            let offset = instruction.wrapping_sub(self.bytecode_start(frame, code.address)) as isize;
            let index = offset.div_euclid(INSTRUCTION_BYTES as isize);
            let first_traceable = read_field::<i32>(code.address, layout.code_first_traceable) as isize;
            if (-1..first_traceable).contains(&index)
                && read_field::<u8>(frame, layout.frame_owner) != layout.owned_by_generator
            {
                return ControlFlow::Continue(());
            }
            let inside = (0..read_field(code.address, layout.object_size)).contains(&index);
            (self.visit)(FrameStep::Frame { code, offset: inside.then_some(offset as u32), frame })
        }
    }

    #[inline(always)]
    unsafe fn code_of(&self, frame: usize) -> ControlFlow<(), CodeObject<'a>> {
        // SAFETY: a live frame holds a reference to this object.
        unsafe {
            let address = read_field::<usize>(frame, self.layout.frame_code) & !POINTER_TAG;
            proceed_if(is_plausible(address))?;
            proceed_if(read_field::<usize>(address, self.layout.object_type) == self.code_type)?;
            ControlFlow::Continue(CodeObject { layout: self.layout, address })
        }
    }

    /// The start of the bytecode that the frame runs.
    #[inline(always)]
    unsafe fn bytecode_start(&self, frame: usize, code: usize) -> usize {
        let layout = self.layout;
        if layout.frame_copy_index != 0 {
            // SAFETY: the array begins with its length. If another thread replaces it, the old one
            // goes back to an allocator that keeps it mapped, and the caller checks the result.
            unsafe {
                let index = read_field::<u32>(frame, layout.frame_copy_index) as usize;
                let copies = read_field(code, layout.code_copies);
                if index != 0 && is_plausible(copies) && index < read_field(copies, 0) {
                    return read_field(copies, layout.copies_entries + index * size_of::<usize>());
                }
            }
        }
        code + layout.code_basic_size
    }
}

#[inline(always)]
fn proceed_if(condition: bool) -> ControlFlow<()> {
    if condition { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}
