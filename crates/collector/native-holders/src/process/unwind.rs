//! Divides a stack into frames.

use std::ops::Range;

use foldhash::HashMap;
use leakscan_symbols::{CallFrames, FrameRule, ReturnAddress};

use super::Process;
use crate::ThreadPlace;
use crate::arch::{
    FRAME_ALIGNMENT, FRAME_POINTER, RETURN_ADDRESS_ENDS_FRAME, SAVED_REGISTERS, STACK_POINTER, WORD,
    untagged, without_signature,
};
use crate::budget::{Budget, Limit};

const MAX_FRAMES: usize = 4096;
/// The frames and words that may be tried for one stack.
const MAX_STEPS: u32 = 100_000;
const MAX_OPEN_FILES: usize = 32;

/// Values by their place in [`SAVED_REGISTERS`].
pub type Registers = [Option<u64>; SAVED_REGISTERS.len()];

#[derive(Clone, Debug)]
pub struct Frame {
    /// An address inside the instruction at which it waits.
    pub instruction: u64,
    pub range: Range<u64>,
    /// The values of the registers in this frame, where they are known.
    pub registers: Registers,
    /// Where it has saved its caller's registers, which are those that it uses itself.
    pub saved_at: Registers,
}

impl Frame {
    pub fn register(&self, number: u16) -> Option<u64> {
        match number {
            STACK_POINTER => Some(self.range.start),
            _ => self.registers[index_of(number)?],
        }
    }
}

fn index_of(register: u16) -> Option<usize> {
    SAVED_REGISTERS.iter().position(|&saved| saved == register)
}

/// Innermost first.
#[derive(Default)]
pub struct Walk {
    pub frames: Vec<Frame>,
    /// Whether it reached the thread's outermost frame.
    pub is_complete: bool,
}

pub struct Unwinder<'a> {
    process: &'a Process,
    files: HashMap<usize, Option<CallFrames>>,
    rules: HashMap<u64, Option<FrameRule>>,
    stack: Range<u64>,
    steps_left: u32,
}

impl<'a> Unwinder<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self { process, files: HashMap::default(), rules: HashMap::default(), stack: 0..0, steps_left: 0 }
    }

    pub fn walk_from(&mut self, place: &ThreadPlace, stack: Range<u64>) -> Walk {
        (self.stack, self.steps_left) = (stack, MAX_STEPS);
        let registers = place.registers.map_or([None; _], |values| values.map(|value| Some(untagged(value))));
        self.walk(place.instruction, place.stack_pointer, registers)
    }

    /// For a thread that was running: the frames from the deepest return address that leads to the outermost
    /// one. The inner ones may have returned already, but a frame that has lasted is always among them.
    pub fn guess_frames(&mut self, stack: Range<u64>, budget: &Budget) -> Result<Option<Walk>, Limit> {
        let mut candidates = Vec::new();
        super::Reader::new(&self.process.memory, budget).for_each_word(
            stack.clone(),
            stack.end,
            |address, word| {
                if candidates.len() < MAX_STEPS as usize && self.process.is_code(without_signature(word)) {
                    candidates.push((address, word));
                }
                Ok(())
            },
        )?;
        (self.stack, self.steps_left) = (stack, MAX_STEPS);
        let mut walks = candidates.into_iter().filter_map(|(slot, word)| self.walk_through(slot, word, None));
        Ok(walks.find(|walk| walk.is_complete && walk.frames.len() > 1))
    }

    /// The frames from the function that is returned to through `slot`, which holds that word.
    fn walk_through(&mut self, slot: u64, word: u64, mut frame_pointer: Option<u64>) -> Option<Walk> {
        let (instruction, mut bottom) = (without_signature(word).checked_sub(1)?, slot + WORD);
        if !RETURN_ADDRESS_ENDS_FRAME {
            // Its frame pointer was saved beside the slot, and points at where it has saved its own caller's.
            let pointer =
                self.word(slot - WORD).filter(|pointer| (bottom..self.stack.end).contains(pointer))?;
            let rule = self.rule_at(instruction)?;
            let (_, saved_at) = rule.saved.iter().find(|(number, _)| *number == FRAME_POINTER)?;
            if let (STACK_POINTER, size) = rule.top {
                bottom = pointer.checked_sub_signed(saved_at.checked_add(size)?).filter(|it| *it > slot)?;
            }
            frame_pointer = Some(pointer);
        }
        let mut registers: Registers = [None; _];
        registers[index_of(FRAME_POINTER)?] = frame_pointer;
        Some(self.walk(instruction, bottom, registers))
    }

    fn walk(&mut self, mut instruction: u64, mut bottom: u64, mut registers: Registers) -> Walk {
        let mut walk = Walk::default();
        while walk.frames.len() < MAX_FRAMES && self.take_step() {
            let Some(rule) = self.rule_at(instruction) else { break };
            let mut frame = Frame { instruction, range: bottom..bottom, registers, saved_at: [None; _] };
            let (base, offset) = rule.top;
            if base == FRAME_POINTER && frame.register(base).is_none() {
                let found = self.search_frame_pointer(bottom).map(|(address, _)| address);
                index_of(base).into_iter().for_each(|index| frame.registers[index] = found);
            }
            let top = frame.register(base).and_then(|base| base.checked_add_signed(offset));
            // Only a return address must take room.
            let least = bottom + u64::from(matches!(rule.return_address, ReturnAddress::Saved(_)));
            let Some(top) = top.filter(|top| (least..=self.stack.end).contains(top)) else { break };
            (frame.range.end, registers) = (top, frame.registers);
            for (index, offset) in
                rule.saved.iter().filter_map(|&(number, offset)| Some((index_of(number)?, offset)))
            {
                let address = top.wrapping_add_signed(offset);
                // An unreadable register is not an unknown one, which would start another search.
                (frame.saved_at[index], registers[index]) = (Some(address), self.word(address).or(Some(0)));
            }
            let offset = match rule.return_address {
                ReturnAddress::Saved(offset) => offset,
                ReturnAddress::InRegister if walk.frames.is_empty() => {
                    return self.skip_unknown_caller(frame);
                }
                ReturnAddress::InRegister => break,
                ReturnAddress::None => {
                    walk.frames.push(frame);
                    walk.is_complete = true;
                    break;
                }
            };
            walk.frames.push(frame);
            let Some(word) = self.word(top.wrapping_add_signed(offset)) else { break };
            (instruction, bottom) = (without_signature(word).wrapping_sub(1), top);
        }
        walk
    }

    /// The kernel does not tell the link register, so the function that called the innermost is unknown. Its frame
    /// counts as part of the innermost.
    fn skip_unknown_caller(&mut self, mut innermost: Frame) -> Walk {
        let mut walk =
            self.search_frame_pointer(innermost.range.end).map(|(_, walk)| walk).unwrap_or_default();
        innermost.range.end = walk.frames.first().map_or(innermost.range.end, |frame| frame.range.start);
        walk.frames.insert(0, innermost);
        walk
    }

    /// The lowest place above `bottom` that holds a frame pointer and a return address from which a walk ends well,
    /// and that walk.
    fn search_frame_pointer(&mut self, bottom: u64) -> Option<(u64, Walk)> {
        let mut address = bottom.checked_next_multiple_of(FRAME_ALIGNMENT)?;
        while address < self.stack.end && self.take_step() {
            let [saved, word] = self.process.memory.words(address)?;
            if self.process.is_code(without_signature(word))
                && let Some(walk) = self.walk_through(address + WORD, word, Some(saved))
                && walk.is_complete
            {
                return Some((address, walk));
            }
            address += FRAME_ALIGNMENT;
        }
        None
    }

    fn take_step(&mut self) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.stack.contains(&address).then(|| self.process.memory.word(address))?
    }

    fn rule_at(&mut self, instruction: u64) -> Option<FrameRule> {
        let index = self.process.module_at(instruction)?;
        if self.files.len() > MAX_OPEN_FILES || self.rules.len() > MAX_STEPS as usize {
            (self.files, self.rules) = Default::default();
        }
        let read = || {
            let module = &self.process.modules[index];
            let file = self
                .files
                .entry(index)
                .or_insert_with(|| CallFrames::open(&module.path, &module.first_bytes));
            file.as_mut()?.rule_at(instruction - module.bias)
        };
        self.rules.entry(instruction).or_insert_with(read).clone()
    }
}
