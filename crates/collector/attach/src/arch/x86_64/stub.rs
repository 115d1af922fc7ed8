//! The stub, on x86-64.

use std::mem::offset_of;

use crate::call::CallFrame;

// It is copied into the process, and runs with `rbx` and `rsp` at its `CallFrame`.
crate::arch::define_stub!(
    "mov eax, {sigprocmask}", "mov edi, {block}", "lea rsi, [rbx + {to_block}]", "lea rdx, [rbx + {blocked}]",
    "mov r10d, 8", "syscall",
    "cld",
    "lea rbp, [rbx + {vectors}]", "fxsave64 [rbp]",
    "cmp byte ptr [rbx + {has_xsave}], 0", "je 2f", "or eax, -1", "or edx, -1", "xsave64 [rbp]",
    "2:",
    "call [rbx + {errno_location}]", "mov r12, rax", "mov r13d, [rax]",
    "mov r14, [rbx + {dlerror_distance}]", "test r14, r14", "jz 3f", "xor r15d, r15d", "xchg r15, [r12 + r14]",
    "3:",
    // Waiting for a lock could deadlock, since its holder may be waiting for this thread.
    "mov rdi, [rbx + {lock}]", "call 8f", "jnz 6f",
    "mov rdi, [rbx + {second_lock}]", "call 8f", "jnz 5f",
    "inc dword ptr [rbx + {was_called}]",
    "mov rdi, [rbx + {arguments}]", "mov rsi, [rbx + {arguments} + 8]", "call [rbx + {function}]",
    "mov [rbx + {result}], rax", "test rax, rax", "jnz 4f",
    "mov rax, [rbx + {explain}]", "test rax, rax", "jz 4f", "call rax", "mov [rbx + {explanation}], rax",
    "4:",
    "mov rdi, [rbx + {second_lock}]", "call 9f",
    "5:",
    "mov rdi, [rbx + {lock}]", "call 9f",
    "6:",
    "test r14, r14", "jz 3f", "mov [r12 + r14], r15",
    "3:",
    "mov [r12], r13d", "fxrstor64 [rbp]",
    "cmp byte ptr [rbx + {has_xsave}], 0", "je 7f", "or eax, -1", "or edx, -1", "xrstor64 [rbp]",
    "7:",
    "xor edi, edi", "mov [rbx + {is_running}], rdi",
    // Unlike a sleep, `ppoll` leaves the kernel's note on how to resume the interrupted call alone.
    "mov eax, {ppoll}", "xor esi, esi", "lea rdx, [rbx + {patience}]", "xor r10d, r10d", "syscall",
    "mov eax, {sigprocmask}", "mov edi, {set_mask}", "lea rsi, [rbx + {blocked}]", "xor edx, edx",
    "mov r10b, 8", "syscall",
    "lea rsp, [rbx + {popped}]",
    "pop rax", "pop rdx", "pop rcx", "pop rbx", "pop rsi", "pop rdi", "pop rbp",
    "pop r8", "pop r9", "pop r10", "pop r11", "pop r12", "pop r13", "pop r14", "pop r15",
    "iretq",
    // These two try and release the mutex in `rdi`, unless that is null. The zero flag says that it worked.
    "8:",
    "mov rax, [rbx + {try_lock}]", "jmp 2f",
    "9:",
    "mov rax, [rbx + {unlock}]",
    "2:",
    "test rdi, rdi", "jz 3f", "push rdi", "call rax", "pop rdi", "test eax, eax",
    "3:",
    "ret";
    has_xsave = const offset_of!(CallFrame, saved.has_xsave),
    popped = const offset_of!(CallFrame, saved.popped),
    vectors = const size_of::<CallFrame>(),
);
