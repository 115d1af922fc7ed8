//! A rough `printf`, which gets strings and whole numbers right and leaves out padding.
//!
//! The real one would double the cost of printing, allocate, and run the host's own conversions twice.

use core::ffi::{c_char, c_int};

use crate::arch::VaList;

pub fn format_decimal(mut number: u64, buffer: &mut [u8; 20]) -> &[u8] {
    let mut start = buffer.len();
    for digit in buffer.iter_mut().rev() {
        (*digit, number, start) = (b'0' + (number % 10) as u8, number / 10, start - 1);
        if number == 0 {
            break;
        }
    }
    buffer.get(start..).unwrap_or_default()
}

/// Gives `emit` the text piece by piece. From a conversion that it does not know, such as a
/// positional one, it gives the format as it stands.
///
/// # Safety
/// The arguments must suit the format, as `printf` requires.
pub unsafe fn render_format(mut format: &[u8], mut arguments: VaList, mut emit: impl FnMut(&[u8])) {
    while let Some(start) = format.iter().position(|&byte| byte == b'%') {
        emit(format.split_off(..start).unwrap_or_default());
        let mut rest = format.get(1..).unwrap_or_default();
        // SAFETY: the caller's promise.
        if unsafe { render_conversion(&mut rest, &mut arguments, &mut emit) }.is_none() {
            break;
        }
        format = rest;
    }
    emit(format);
}

fn take_while<'a>(text: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let count = text.iter().take_while(|byte| wanted(byte)).count();
    text.split_off(..count).unwrap_or_default()
}

fn take_byte(text: &mut &[u8], wanted: u8) -> bool {
    text.first() == Some(&wanted) && text.split_off_first().is_some()
}

/// A width or a precision. A negative one is as good as none.
unsafe fn parse_width(format: &mut &[u8], arguments: &mut VaList) -> Option<usize> {
    if !take_byte(format, b'*') {
        let digits = take_while(format, u8::is_ascii_digit).iter();
        return Some(
            digits.fold(0usize, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into())),
        );
    }
    // SAFETY: a star stands for the next `int`, unless a position follows it.
    format
        .first()
        .filter(|next| !next.is_ascii_digit())
        .map(|_| unsafe { arguments.next_integer() } as c_int as usize)
}

/// Renders the conversion whose `%` came just before `format`.
unsafe fn render_conversion(
    format: &mut &[u8],
    arguments: &mut VaList,
    emit: &mut impl FnMut(&[u8]),
) -> Option<()> {
    take_while(format, |byte| b"-+ #0'".contains(byte));
    // SAFETY: each argument is read as the type that the format gives it.
    unsafe {
        parse_width(format, arguments)?;
        let precision = if take_byte(format, b'.') { parse_width(format, arguments)? } else { usize::MAX };
        let length = take_while(format, |byte| b"hlLqjzt".contains(byte));
        let unused_bits = match length {
            b"hh" => 56,
            b"h" => 48,
            b"" => 32,
            _ => 0,
        };
        match (format.split_off_first()?, length) {
            (b'%', _) => emit(b"%"),
            (b'u', _) => {
                emit(format_decimal(arguments.next_integer() << unused_bits >> unused_bits, &mut [0; _]))
            }
            (b'd' | b'i', _) => {
                emit_signed((arguments.next_integer() << unused_bits) as i64 >> unused_bits, emit)
            }
            (b'f' | b'F' | b'g' | b'G' | b'e' | b'E' | b'a' | b'A', b"" | b"l") => {
                emit_signed(whole_part(arguments.next_double_bits()), emit);
                emit(b".");
            }
            (b'f' | b'F' | b'g' | b'G' | b'e' | b'E' | b'a' | b'A', b"L" | b"ll" | b"q") => {
                arguments.skip_long_double()
            }
            (b'c', b"") => emit(&[arguments.next_integer() as u8]),
            (b's', b"") => {
                let text = arguments.next_integer() as *const c_char;
                if !text.is_null() {
                    let len = libc::strnlen(text, precision.min(isize::MAX as usize));
                    emit(core::slice::from_raw_parts(text.cast(), len));
                }
            }
            (b'x' | b'X' | b'o' | b'p' | b'n' | b'c' | b's', _) => _ = arguments.next_integer(),
            (b'm', _) => {}
            _ => return None,
        }
    }
    Some(())
}

/// What `as i64` makes of the `double` with these bits, except that a NaN is as large as infinity. The
/// conversion itself would set the host's floating-point flags, or trap.
fn whole_part(bits: u64) -> i64 {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    const BIAS: u64 = f64::MAX_EXP as u64 - 1;
    let (exponent, mantissa) = (bits << 1 >> (FRACTION_BITS + 1), bits << (63 - FRACTION_BITS) | 1 << 63);
    let magnitude = match exponent.checked_sub(BIAS) {
        None => 0,
        Some(power @ ..63) => (mantissa >> (63 - power)) as i64,
        Some(_) => i64::MAX,
    };
    if bits >> 63 == 0 { magnitude } else { -magnitude }
}

fn emit_signed(number: i64, emit: &mut impl FnMut(&[u8])) {
    if number < 0 {
        emit(b"-");
    }
    emit(format_decimal(number.unsigned_abs(), &mut [0; _]));
}
