//! Call instructions of aarch64.

use core::ops::Range;

use crate::CopyWords;

/// `bl`, which has the distance in its other bits.
const OPCODE_MASK: u32 = 0xfc00_0000;
const CALL: u32 = 0x9400_0000;
/// What a stub may begin with: `bti c`.
const LANDING_PAD: u32 = 0xd503_245f;
/// `adrp x16`, with which every stub of the linker's begins.
const PAGE_MASK: u32 = 0x9f00_001f;
const PAGE_TO_X16: u32 = 0x9000_0010;
/// What follows it: `ldr x17, [x16, ...]` in the procedure linkage table, and `add x16, x16, ...` in a veneer,
/// which takes a call further than `bl` reaches.
const OFFSET_MASK: u32 = 0xffc0_03ff;
const LOAD_TO_X17: u32 = 0xf940_0211;
const ADD_TO_X16: u32 = 0x9100_0210;

/// Where the call that returns to `return_address` goes, past any stub of its module, which spans `module`.
/// None if a register decides that.
pub(crate) fn call_target(return_address: u64, module: Range<u64>, copy: &mut impl CopyWords) -> Option<u64> {
    let mut word_at = |address: u64| {
        let mut word = [0];
        copy(address, &mut word).then_some(word[0])
    };
    let call = return_address.wrapping_sub(4);
    let instruction = Some(word_at(call)? as u32).filter(|it| it & OPCODE_MASK == CALL)?;
    let mut target = call.wrapping_add_signed(((instruction << 6) as i32 >> 4).into());
    // A veneer may lead to the table.
    for _ in 0..2 {
        let stub = Some(target).filter(|target| module.contains(target))?;
        let stub = stub + if word_at(stub)? as u32 == LANDING_PAD { 4 } else { 0 };
        let (first, second) = word_at(stub).map(|both| (both as u32, (both >> 32) as u32))?;
        let pages = ((first << 8) as i32 >> 13) << 2 | (first >> 29 & 3) as i32;
        let page = (stub & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let offset = u64::from(second >> 10 & 0xfff);
        match (first & PAGE_MASK, second & OFFSET_MASK) {
            (PAGE_TO_X16, LOAD_TO_X17) => return word_at(page.wrapping_add(8 * offset)),
            (PAGE_TO_X16, ADD_TO_X16) => target = page.wrapping_add(offset),
            _ => break,
        }
    }
    Some(target)
}
