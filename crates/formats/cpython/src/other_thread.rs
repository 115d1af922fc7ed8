//! The frames of another thread, which may return from them at any moment.
//!
//! So nothing here reads the interpreter's memory itself. `copy` fills some words from an address, or returns
//! false, and whatever it gives may be garbage.

use crate::memory::{is_plausible, read_field};
use crate::walk::{INSTRUCTION_BYTES, POINTER_TAG};
use crate::{CodeObject, Layout};

/// Frames lie side by side from 3.11, so they are copied in aligned blocks of this many words.
const BLOCK_WORDS: usize = 256;
/// More than the fixed part of a code object or of a string.
const HEADER_WORDS: usize = 40;
const TEXT_WORDS: usize = 512;
const LINE_TABLE_WORDS: usize = 4096;

/// A running function, whose code object is yet to be checked.
#[derive(Clone, Copy, Debug)]
pub struct OtherFrame {
    /// Where its code object seems to be.
    pub code: usize,
    /// The index of its instruction, in the units of [`CodeBounds`].
    instruction: isize,
    is_generator: bool,
}

/// The instructions of a code object at which a frame is shown. Valid when zeroed.
#[derive(Clone, Copy, Debug)]
pub struct CodeBounds {
    first: isize,
    end: isize,
    bytes_each: isize,
}

impl OtherFrame {
    /// How many bytes into the bytecode it is. None for a frame that is still being set up.
    pub fn offset(self, code: CodeBounds) -> Option<u32> {
        let first = if self.is_generator { 0 } else { code.first };
        (first..code.end)
            .contains(&self.instruction)
            .then(|| self.instruction.wrapping_mul(code.bytes_each) as u32)
    }
}

/// The frames of a thread, innermost first. Valid when zeroed.
pub struct OtherFrames {
    block: [u64; BLOCK_WORDS],
    block_address: usize,
    next: usize,
}

impl OtherFrames {
    fn field<T: Copy>(
        &mut self,
        at: usize,
        offset: usize,
        copy: &mut impl FnMut(u64, &mut [u64]) -> bool,
    ) -> Option<T> {
        let address = Some(at).filter(|at| is_plausible(*at))? + offset;
        let (start, inside) = (address & !(size_of_val(&self.block) - 1), address % size_of_val(&self.block));
        if self.block_address != start {
            self.block_address = if copy(start as u64, &mut self.block) { start } else { 0 };
        }
        let is_copied = self.block_address == start && inside + size_of::<T>() <= size_of_val(&self.block);
        // SAFETY: the field lies inside the block, and the callers ask for integers.
        is_copied.then(|| unsafe { read_field(self.block.as_ptr() as usize, inside) })
    }

    /// Goes to the innermost frame of the thread with that `PyThreadState`.
    pub fn start(&mut self, layout: &Layout, thread: usize, copy: &mut impl FnMut(u64, &mut [u64]) -> bool) {
        self.block_address = 0;
        let top = self.field(thread, layout.thread_frame, copy).unwrap_or(0);
        self.next = match layout.version.minor {
            11 | 12 => self.field(top, layout.cframe_frame, copy).unwrap_or(0),
            _ => top,
        };
    }

    /// Whether the outermost frame has been given.
    pub fn is_done(&self) -> bool {
        self.next == 0
    }

    /// The next frame. None for one of the interpreter's own, and for one that makes no sense, which ends the
    /// walk. Garbage can make a walk endless.
    pub fn step(
        &mut self,
        layout: &Layout,
        copy: &mut impl FnMut(u64, &mut [u64]) -> bool,
    ) -> Option<OtherFrame> {
        let frame = core::mem::take(&mut self.next);
        let code = self.field::<usize>(frame, layout.frame_code, copy)? & !POINTER_TAG;
        self.next = self.field(frame, layout.frame_previous, copy)?;
        if layout.version.minor <= 10 {
            let instruction = self.field::<i32>(frame, layout.frame_instruction, copy)? as isize;
            return Some(OtherFrame { code, instruction, is_generator: false });
        }
        let owner = self
            .field(frame, layout.frame_owner, copy)
            .filter(|owner: &u8| *owner <= layout.last_python_owner)?;
        let pointer: usize = self.field(frame, layout.frame_instruction, copy)?;
        let mut bytecode = code.wrapping_add(layout.code_basic_size);
        if layout.frame_copy_index != 0
            && let index @ 1.. = self.field::<u32>(frame, layout.frame_copy_index, copy)?
        {
            let copies = self.field(code, layout.code_copies, copy)?;
            bytecode =
                self.field(copies, layout.copies_entries + index as usize * size_of::<usize>(), copy)?;
        }
        let instruction = pointer.wrapping_sub(bytecode) as isize / INSTRUCTION_BYTES as isize;
        Some(OtherFrame { code, instruction, is_generator: owner == layout.owned_by_generator })
    }
}

/// Room for a code object with its names and line table. Valid when zeroed.
pub struct CodeCopy {
    code: [u64; HEADER_WORDS],
    name: [u64; TEXT_WORDS],
    file: [u64; TEXT_WORDS],
    line_table: [u64; LINE_TABLE_WORDS],
}

impl CodeCopy {
    /// Copies the code object at that address, if there is one. `code_type` is where `PyCode_Type` is.
    pub fn fill<'a>(
        &'a mut self,
        layout: &'a Layout,
        code_type: usize,
        address: usize,
        copy: &mut impl FnMut(u64, &mut [u64]) -> bool,
    ) -> Option<(CodeObject<'a>, CodeBounds)> {
        copy_bytes(address, layout.code_basic_size, &mut self.code, copy)?;
        (word_at(&self.code, layout.object_type)? == code_type).then_some(())?;
        for (field, room) in [(layout.code_name, &mut self.name), (layout.code_file, &mut self.file)] {
            copy_text(layout, word_at(&self.code, field)?, room, copy)?;
            *self.code.get_mut(field / 8)? = room.as_ptr() as u64;
        }
        let table = word_at(&self.code, layout.code_line_table)?;
        copy_bytes(table, layout.bytes_data, &mut self.line_table, copy)?;
        let length = word_at(&self.line_table, layout.object_size)?
            .min(size_of_val(&self.line_table) - layout.bytes_data);
        copy_bytes(table, layout.bytes_data + length, &mut self.line_table, copy)?;
        *self.line_table.get_mut(layout.object_size / 8)? = length as u64;
        *self.code.get_mut(layout.code_line_table / 8)? = self.line_table.as_ptr() as u64;

        let bytes_each = if layout.version.minor < 10 { 1 } else { INSTRUCTION_BYTES as isize };
        let bounds = match layout.version.minor {
            ..=10 => CodeBounds { first: 0, end: isize::MAX, bytes_each },
            _ => CodeBounds {
                first: int_at(&self.code, layout.code_first_traceable)? as isize,
                end: word_at(&self.code, layout.object_size)? as isize,
                bytes_each,
            },
        };
        // Every pointer that a `CodeObject` follows now leads into this value, as far as its length says.
        Some((CodeObject { layout, address: self.code.as_ptr() as usize }, bounds))
    }
}

fn word_at(words: &[u64], offset: usize) -> Option<usize> {
    Some(*words.get(offset / 8)? as usize)
}

fn int_at(words: &[u64], offset: usize) -> Option<u32> {
    let (ints, at) = (words.get(offset / 8)?.to_ne_bytes(), offset % 8);
    Some(u32::from_ne_bytes(*ints.get(at..)?.first_chunk()?))
}

fn copy_bytes(
    at: usize,
    bytes: usize,
    room: &mut [u64],
    copy: &mut impl FnMut(u64, &mut [u64]) -> bool,
) -> Option<()> {
    (is_plausible(at) && copy(at as u64, room.get_mut(..bytes.div_ceil(8))?)).then_some(())
}

/// Copies a string whose characters follow its header, as those of a code object's names do.
fn copy_text(
    layout: &Layout,
    at: usize,
    room: &mut [u64],
    copy: &mut impl FnMut(u64, &mut [u64]) -> bool,
) -> Option<()> {
    let size = |room: &[u64]| {
        let state =
            int_at(room, layout.text_state).filter(|state| state >> layout.text_compact_bit & 1 != 0)?;
        let header =
            if state >> layout.text_ascii_bit & 1 == 0 { layout.text_data } else { layout.text_ascii_data };
        word_at(room, layout.text_length)?
            .checked_mul((state >> layout.text_kind_bit & 7) as usize)?
            .checked_add(header)
    };
    copy_bytes(at, layout.text_ascii_data, room, copy)?;
    let bytes = size(room)?;
    copy_bytes(at, bytes, room, copy)?;
    (size(room)? == bytes).then_some(())
}
