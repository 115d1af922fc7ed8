// Callers that mislead an unwinder: code with no tables, tables that lie, and garbage frame pointers.
#include "host.h"

// Calls the function in rdi with rsi as the frame pointer. Its tables say that rbp leads to its caller.
__asm__(".text\n"
        "lying_call: .cfi_startproc\n"
        "  push %rbp\n"
        "  mov %rsi, %rbp\n"
        "  .cfi_def_cfa %rbp, 16\n"
        "  .cfi_offset %rbp, -16\n"
        "  call *%rdi\n"
        "  pop %rbp\n"
        "  ret\n"
        "  .cfi_endproc\n"
        "lying_call_end:\n");
typedef void Caller(void (*)(void), uintptr_t);
extern Caller lying_call;
extern char lying_call_end[];

static void callee(void) { churn(5); }

int main(void) {
    char *code = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, lying_call, lying_call_end - (char *)lying_call);
    CHECK(mprotect(code, 4096, PROT_EXEC) == 0 && mprotect(code + 4096, 4096, PROT_NONE) == 0);
    // A frame that names itself as its caller.
    uintptr_t loop[2] = {(uintptr_t)loop, (uintptr_t)lying_call_end - 2};
    uintptr_t garbage[] = {0, 1, -1, -8, 1UL << 47, (uintptr_t)code + 4096, (uintptr_t)code + 4090,
                           (uintptr_t)loop, (uintptr_t)loop + 3, (uintptr_t)loop + (8 << 20), (uintptr_t)environ};
    for (size_t index = 0; index < sizeof garbage / sizeof *garbage; index++) {
        lying_call(callee, garbage[index]);
        ((Caller *)code)(callee, garbage[index]);
    }
    for (int offset = -4096; offset < 4096; offset += 8) lying_call(callee, (uintptr_t)loop + offset);
    return leave_sentinel();
}
