//! Runs DWARF call frame instructions, following only the registers that a walk needs.

use super::{CfiReader, Cie};
use crate::arch::{DWARF_FP, DWARF_RETURN_ADDRESS, DWARF_SP, UnwindRule};
use crate::rule::{Base, FrameLayout};

/// These three carry an operand in their low six bits.
const ADVANCE_LOC: u8 = 0x40;
const OFFSET: u8 = 0x80;
const RESTORE: u8 = 0xc0;

const NOP: u8 = 0x00;
const SET_LOC: u8 = 0x01;
const ADVANCE_LOC1: u8 = 0x02;
const ADVANCE_LOC2: u8 = 0x03;
const ADVANCE_LOC4: u8 = 0x04;
const OFFSET_EXTENDED: u8 = 0x05;
const RESTORE_EXTENDED: u8 = 0x06;
const UNDEFINED: u8 = 0x07;
const SAME_VALUE: u8 = 0x08;
const REGISTER: u8 = 0x09;
const REMEMBER_STATE: u8 = 0x0a;
const RESTORE_STATE: u8 = 0x0b;
const DEF_CFA: u8 = 0x0c;
const DEF_CFA_REGISTER: u8 = 0x0d;
const DEF_CFA_OFFSET: u8 = 0x0e;
const DEF_CFA_EXPRESSION: u8 = 0x0f;
const EXPRESSION: u8 = 0x10;
const OFFSET_EXTENDED_SF: u8 = 0x11;
const DEF_CFA_SF: u8 = 0x12;
const DEF_CFA_OFFSET_SF: u8 = 0x13;
const VAL_OFFSET: u8 = 0x14;
const VAL_OFFSET_SF: u8 = 0x15;
const VAL_EXPRESSION: u8 = 0x16;
/// These two say that the return address is signed from here on, or no longer. A walk strips every one.
const AARCH64_NEGATE_RA_STATE_WITH_PC: u8 = 0x2c;
const AARCH64_NEGATE_RA_STATE: u8 = 0x2d;
const GNU_ARGS_SIZE: u8 = 0x2e;

const OP_DEREF: u8 = 0x06;
const OP_BREG_FP: u8 = 0x70 + DWARF_FP as u8;

/// Compilers nest `REMEMBER_STATE` one deep.
const MAX_REMEMBERED: usize = 4;

/// Where the caller's value of a register is.
#[derive(Clone, Copy, PartialEq)]
enum Saved {
    Unchanged,
    AtCfa(i64),
    AtFp,
    Lost,
}

/// How the canonical frame address is found.
#[derive(Clone, Copy)]
enum Cfa {
    RegisterPlusOffset,
    StoredAtFp(i64),
    Unknown,
}

#[derive(Clone, Copy)]
struct CfiRow {
    cfa: Cfa,
    register: u64,
    offset: i64,
    fp: Saved,
    return_address: Saved,
}

/// The rule at `target`, in the function at `start` which `instructions` describe.
pub(super) fn rule_at(cie: &Cie, instructions: CfiReader, start: u64, target: u64) -> Option<UnwindRule> {
    let blank = CfiRow {
        cfa: Cfa::Unknown,
        register: 0,
        offset: 0,
        fp: Saved::Unchanged,
        return_address: Saved::Unchanged,
    };
    let initial = execute_instructions(cie, cie.instructions, blank, start, target)?;
    execute_instructions(cie, instructions, initial, start, target)?.into_rule()
}

fn execute_instructions(
    cie: &Cie,
    mut code: CfiReader,
    initial: CfiRow,
    mut location: u64,
    target: u64,
) -> Option<CfiRow> {
    let mut row = initial;
    let mut remembered = [initial; MAX_REMEMBERED];
    let mut depth = 0usize;
    let scaled = |factor: i64| factor.wrapping_mul(cie.data_alignment);
    let advanced = |location: u64, delta: u64| location.wrapping_add(delta.wrapping_mul(cie.code_alignment));

    while location <= target
        && let Some(opcode) = code.read_u8()
    {
        let operand = u64::from(opcode & 0x3f);
        match opcode {
            ADVANCE_LOC..OFFSET => location = advanced(location, operand),
            ADVANCE_LOC1 => location = advanced(location, code.read_u8()?.into()),
            ADVANCE_LOC2 => location = advanced(location, code.read_u16()?.into()),
            ADVANCE_LOC4 => location = advanced(location, code.read_u32()?.into()),
            SET_LOC => location = code.read_encoded_pointer(cie.pointer_encoding)?,

            OFFSET..RESTORE => row.set_register(operand, Saved::AtCfa(scaled(code.read_uleb128()? as i64))),
            OFFSET_EXTENDED => {
                row.set_register(code.read_uleb128()?, Saved::AtCfa(scaled(code.read_uleb128()? as i64)))
            }
            OFFSET_EXTENDED_SF => {
                row.set_register(code.read_uleb128()?, Saved::AtCfa(scaled(code.read_sleb128()?)))
            }
            RESTORE.. => row.restore_register(operand, &initial),
            RESTORE_EXTENDED => row.restore_register(code.read_uleb128()?, &initial),
            UNDEFINED => row.set_register(code.read_uleb128()?, Saved::Lost),
            SAME_VALUE => row.set_register(code.read_uleb128()?, Saved::Unchanged),
            REGISTER | VAL_OFFSET | VAL_OFFSET_SF => {
                row.set_register(code.read_uleb128()?, code.read_uleb128().map(|_| Saved::Lost)?)
            }
            VAL_EXPRESSION => row.set_register(code.read_uleb128()?, code.read_block().map(|_| Saved::Lost)?),
            EXPRESSION => {
                let register = code.read_uleb128()?;
                row.set_register(
                    register,
                    if code.read_block()?.rest() == [OP_BREG_FP, 0] { Saved::AtFp } else { Saved::Lost },
                );
            }

            DEF_CFA => row.define_cfa(code.read_uleb128()?, code.read_uleb128()? as i64),
            DEF_CFA_SF => row.define_cfa(code.read_uleb128()?, scaled(code.read_sleb128()?)),
            DEF_CFA_REGISTER => row.define_cfa(code.read_uleb128()?, row.offset),
            DEF_CFA_OFFSET => row.offset = code.read_uleb128()? as i64,
            DEF_CFA_OFFSET_SF => row.offset = scaled(code.read_sleb128()?),
            DEF_CFA_EXPRESSION => {
                row.cfa = stored_at_fp(code.read_block()?).map_or(Cfa::Unknown, Cfa::StoredAtFp)
            }

            REMEMBER_STATE => {
                *remembered.get_mut(depth)? = row;
                depth += 1;
            }
            RESTORE_STATE => {
                depth = depth.checked_sub(1)?;
                row = *remembered.get(depth)?;
            }
            GNU_ARGS_SIZE => _ = code.read_uleb128()?,
            NOP | AARCH64_NEGATE_RA_STATE | AARCH64_NEGATE_RA_STATE_WITH_PC => {}
            _ => return None,
        }
    }
    Some(row)
}

/// The offset in an expression of the form `*(fp + offset)`.
fn stored_at_fp(mut expression: CfiReader) -> Option<i64> {
    let (opcode, offset) = (expression.read_u8()?, expression.read_sleb128()?);
    (opcode == OP_BREG_FP && expression.rest() == [OP_DEREF]).then_some(offset)
}

impl CfiRow {
    fn define_cfa(&mut self, register: u64, offset: i64) {
        *self = Self { cfa: Cfa::RegisterPlusOffset, register, offset, ..*self };
    }

    fn set_register(&mut self, register: u64, location: Saved) {
        match register {
            DWARF_FP => self.fp = location,
            DWARF_RETURN_ADDRESS => self.return_address = location,
            _ => {}
        }
    }

    fn restore_register(&mut self, register: u64, initial: &Self) {
        self.set_register(register, if register == DWARF_FP { initial.fp } else { initial.return_address });
    }

    fn into_rule(self) -> Option<UnwindRule> {
        let (base, offset) = match (self.cfa, self.register) {
            (Cfa::RegisterPlusOffset, DWARF_SP) => (Base::Sp, self.offset),
            (Cfa::RegisterPlusOffset, DWARF_FP) => (Base::Fp, self.offset),
            (Cfa::StoredAtFp(offset), _) if self.fp == Saved::AtFp => {
                (Base::Realigned, offset.checked_neg()?)
            }
            _ => return None,
        };
        // libffi's call on aarch64 saves its registers above its frame, in room that its caller has made. That
        // caller is found by its frame pointer, so the frame may as well end above them.
        let raised = match (base, self.return_address) {
            (Base::Fp, Saved::AtCfa(offset @ 0..)) => offset.checked_add(8)?,
            _ => 0,
        };
        let words_below = |saved| match saved {
            Saved::Unchanged => Some(0),
            Saved::AtCfa(offset) => bytes_to_words(raised.checked_sub(offset)?),
            Saved::AtFp | Saved::Lost => None,
        };
        UnwindRule::new(FrameLayout {
            base,
            words: bytes_to_words(offset.checked_add(raised)?)?,
            saved_fp: if base == Base::Realigned { 0 } else { words_below(self.fp)? },
            saved_return: words_below(self.return_address)?,
        })
    }
}

fn bytes_to_words(bytes: i64) -> Option<u32> {
    (bytes / 8).try_into().ok().filter(|_| bytes % 8 == 0)
}
