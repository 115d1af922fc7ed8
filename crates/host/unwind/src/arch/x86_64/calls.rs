//! Call instructions of x86-64.

use core::ops::Range;

use crate::CopyWords;

const CALL_RELATIVE: u8 = 0xe8;
const INDIRECT: u8 = 0xff;
/// The second bytes of a call and of a jump through an address that is relative to the next instruction.
const CALL_THROUGH: u8 = 0x15;
const JUMP_THROUGH: u8 = 0x25;
/// What a stub in the procedure linkage table may begin with: `endbr64`, and the `bnd` prefix.
const STUB_PREFIXES: [&[u8]; 2] = [&[0xf3, 0x0f, 0x1e, 0xfa], &[0xf2]];

/// Where the call that returns to `return_address` goes, past any stub of its module, which spans `module`.
/// None if a register decides that.
pub(crate) fn call_target(return_address: u64, module: Range<u64>, copy: &mut impl CopyWords) -> Option<u64> {
    let mut word_at = |address: u64| {
        let mut word = [0];
        copy(address, &mut word).then_some(word[0])
    };
    // The last bytes of another instruction can look like these, and then point nowhere.
    let relative = |next: u64, offset: [u8; 4]| {
        Some(next.wrapping_add_signed(i32::from_le_bytes(offset).into())).filter(|to| module.contains(to))
    };
    let target = match word_at(return_address.wrapping_sub(8))?.to_le_bytes() {
        [_, _, INDIRECT, CALL_THROUGH, offset @ ..] => return word_at(relative(return_address, offset)?),
        [_, _, _, CALL_RELATIVE, offset @ ..] => relative(return_address, offset)?,
        _ => return None,
    };
    let mut jump = target;
    for prefix in STUB_PREFIXES {
        jump += if word_at(jump)?.to_le_bytes().starts_with(prefix) { prefix.len() as u64 } else { 0 };
    }
    match word_at(jump)?.to_le_bytes() {
        [INDIRECT, JUMP_THROUGH, offset @ .., _, _] => word_at(relative(jump + 6, offset)?),
        _ => Some(target),
    }
}
