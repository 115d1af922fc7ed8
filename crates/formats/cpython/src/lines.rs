//! The three formats of line table.

/// The source line of the instruction `byte_offset` bytes into a code object of CPython 3.`minor`.
///
/// With no offset it is the first line. The result is `None` for an instruction that has no line, and
/// if the table is damaged or ends too soon. Any bytes are safe to pass.
pub fn line_at(minor: u8, table: &[u8], first_line: u32, byte_offset: Option<u32>) -> Option<u32> {
    let Some(offset) = byte_offset.map(u64::from) else { return Some(first_line) };
    let change = match minor {
        ..=9 => Some(change_in_lnotab(table, offset)),
        10 => change_in_ranges(table, offset),
        _ => change_in_locations(table, offset),
    };
    u32::try_from(change?.checked_add(first_line.into())?).ok()
}

/// Up to Python 3.9, the table is pairs of bytes: a step in the bytecode, and the step in the line number.
fn change_in_lnotab(table: &[u8], offset: u64) -> i64 {
    let (mut address, mut change) = (0, 0);
    for &[bytes, lines] in table.as_chunks().0 {
        address += u64::from(bytes);
        if address > offset {
            break;
        }
        change += i64::from(lines as i8);
    }
    change
}

/// 3.10: pairs of a range's length and how far the line moves at its start.
fn change_in_ranges(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut change) = (0, 0);
    for &[bytes, lines] in table.as_chunks().0 {
        let lines = Some(lines as i8).filter(|&lines| lines != NO_LINE);
        change += i64::from(lines.unwrap_or(0));
        end += u64::from(bytes);
        if end > offset {
            return lines.map(|_| change);
        }
    }
    None
}

/// From 3.11: entries of any length, of which only the first byte has its top bit set.
fn change_in_locations(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let (mut end, mut change) = (0, 0i64);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (head, rest) = entry.split_first()?;
        let form = head >> 3 & 15;
        change = change.checked_add(match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(rest)?,
            _ => 0,
        })?;
        end += 2 * (u64::from(head & 7) + 1);
        if end > offset {
            return (form != NO_LINE).then_some(change);
        }
    }
    None
}

/// Six bits a byte, lowest first, while bit 6 is set. The lowest bit of the whole is the sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let mut value = 0;
    for (&byte, shift) in bytes.iter().zip([0, 6, 12, 18, 24, 30]) {
        value |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            return Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    extern crate std;

    use proptest::prelude::*;

    use super::*;

    fn lines<const N: usize>(minor: u8, table: &[u8], offsets: [u32; N]) -> [Option<u32>; N] {
        offsets.map(|offset| line_at(minor, table, 10, Some(offset)))
    }

    #[test]
    fn lnotab_moves_the_line_at_each_address() {
        let table = [0, 1, 4, 127, 0, 3, 6, -2i8 as u8];
        assert_eq!(lines(8, &table, [2, 4, 8, 10, 999]), [11, 141, 141, 139, 139].map(Some));
    }

    #[test]
    fn ranges_may_be_empty_or_have_no_line() {
        let table = [4, 1, 2, 128, 0, 127, 2, 3];
        assert_eq!(lines(10, &table, [2, 4, 6, 8]), [Some(11), None, Some(141), None]);
    }

    #[test]
    fn locations_come_in_every_form() {
        let table = [0x80, 0, 0xd9, 4, 8, 0xf8, 0xe8, 0x48, 3, 0xf0, 7, 0, 1, 1];
        let expected = [Some(10), Some(11), Some(11), None, Some(111), Some(108), None];
        assert_eq!(lines(11, &table, [0, 2, 4, 6, 8, 10, 12]), expected);
    }

    #[test]
    fn no_offset_is_the_first_line() {
        assert_eq!(line_at(12, &[], 7, None), Some(7));
    }

    proptest! {
        #[test]
        fn any_table_is_safe(minor in 6u8..16, table: std::vec::Vec<u8>, first: u32, offset in 0u32..600) {
            line_at(minor, &table, first, Some(offset));
        }
    }
}
