//! Asks the kernel about other threads, so that nothing they do meanwhile can make this one fault.

use leakscan_protocol::FixedText;
use leakscan_unwind::Registers;

use crate::sys::{Descriptor, syscall};

/// Fills `words` from an address of the process that has the thread `thread_id`. False unless all are readable.
pub fn copy_words(thread_id: u32, address: u64, words: &mut [u64]) -> bool {
    let length = size_of_val(words);
    let to = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: length };
    let from = libc::iovec { iov_base: address as *mut _, iov_len: length };
    // SAFETY: the kernel writes only `words`, and checks the other address.
    unsafe {
        syscall!(SYS_process_vm_readv, thread_id, &raw const to, 1, &raw const from, 1, 0) as usize == length
    }
}

/// Where a thread of this process is asleep. None while it is running. The frame pointer is not known.
pub fn sleeping_at(thread_id: u32) -> Option<Registers> {
    let mut path = FixedText::<48>::of(&[b"/proc/self/task/"]);
    let places = (0..=thread_id.checked_ilog10()?).rev();
    places.for_each(|place| path.push(&[b'0' + (thread_id / 10u32.pow(place).max(1) % 10) as u8]));
    path.push(b"/syscall");
    let mut text = [0u8; 200];
    // SAFETY: the path is a string, and the kernel writes at most the buffer's length.
    let length = unsafe {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        let file = Descriptor::new(syscall!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags))?;
        syscall!(SYS_read, file.0, text.as_mut_ptr(), text.len())
    };
    // The line ends with the stack pointer and the instruction pointer.
    let fields = text.get(..usize::try_from(length).ok()?)?.trim_ascii_end().rsplit(|byte| *byte == b' ');
    let mut numbers = fields.map(|field| {
        let mut digits = field.strip_prefix(b"0x")?.iter();
        digits.try_fold(0u64, |number, digit| Some(number << 4 | u64::from(char::from(*digit).to_digit(16)?)))
    });
    Some(Registers { return_address: numbers.next()??, sp: numbers.next()??, fp: 0 })
}
