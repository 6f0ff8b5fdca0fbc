// For the System V ABI of x86-64. This file also goes into users' programs, and runs before the
// sanitizers have started, so it calls nothing.
#include "core/os/thunk.h"

#include <stdatomic.h>

#ifndef __x86_64__
#error "Thunks are written for x86-64 only."
#endif

enum { POOL_SIZE = 1024, STUB_SIZE = 16, IN_REGISTERS = 6 };

_Static_assert(offsetof(uf_call, registers) == 32 && offsetof(uf_call, vectors) == 96 &&
                   sizeof(uf_call) == 224 && sizeof(uf_thunk) == 16,
               "the assembly below has these numbers");

UF_THUNK_VARIABLE static uf_thunk pool[POOL_SIZE];
static atomic_size_t pool_used;
static _Atomic(void (*)(void)) on_exception;

void uf_call_on_exception(void (*callback)(void))
{
    on_exception = callback;
}

// The unwinder calls this for uf_call_forward's frame, once to search and once to clean up.
__attribute__((used)) static int personality(int version, int actions)
{
    enum { CLEANING_UP = 2, CONTINUE_UNWINDING = 8 };
    (void)version;
    if ((actions & CLEANING_UP) && on_exception)
        on_exception();
    return CONTINUE_UNWINDING;
}

// clang-format off
__asm__(
    ".pushsection .text\n"
    ".macro uf_begin name\n"
    "    .globl \\name\n .hidden \\name\n .type \\name, @function\n .balign 16\n"
    "\\name:\n"
    ".endm\n"
    ".macro uf_load_arguments call\n"
    "    mov 32(\\call), %rdi\n mov 40(\\call), %rsi\n mov 48(\\call), %rdx\n"
    "    mov 56(\\call), %rcx\n mov 64(\\call), %r8\n mov 72(\\call), %r9\n mov 80(\\call), %rax\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movups 96 + 16 * \\n(\\call), %xmm\\n\n .endr\n"
    ".endm\n"

    // Each stub puts its uf_thunk in r11, which holds no argument.
    "uf_begin uf_thunk_stubs\n"
    "    .set uf_stub, 0\n"
    "    .rept 1024\n"
    "    .balign 16\n endbr64\n lea pool + 16 * uf_stub(%rip), %r11\n jmp uf_thunk_enter\n"
    "    .set uf_stub, uf_stub + 1\n"
    "    .endr\n"

    // Builds a uf_call on the stack, and runs the handler.
    "uf_begin uf_thunk_enter\n"
    "    .cfi_startproc\n"
    "    sub $232, %rsp\n .cfi_adjust_cfa_offset 232\n"
    "    mov %rdi, 32(%rsp)\n mov %rsi, 40(%rsp)\n mov %rdx, 48(%rsp)\n"
    "    mov %rcx, 56(%rsp)\n mov %r8, 64(%rsp)\n mov %r9, 72(%rsp)\n mov %rax, 80(%rsp)\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movups %xmm\\n, 96 + 16 * \\n(%rsp)\n .endr\n"
    "    mov 8(%r11), %rax\n mov %rax, (%rsp)\n"
    "    movq $0, 8(%rsp)\n movq $0, 88(%rsp)\n mov %r11, 16(%rsp)\n"
    "    lea 240(%rsp), %rax\n mov %rax, 24(%rsp)\n"
    "    mov %rsp, %rdi\n call *(%r11)\n"
    "    uf_load_arguments %rsp\n"
    "    mov (%rsp), %r11\n test %r11, %r11\n jz 1f\n"
    // A jump, so that the target sees the caller's own stack and return address.
    "    add $232, %rsp\n .cfi_adjust_cfa_offset -232\n"
    "    jmp *%r11\n"
    "    .cfi_adjust_cfa_offset 232\n"
    "1:  mov 8(%rsp), %rax\n mov 88(%rsp), %rdx\n"
    "    add $232, %rsp\n .cfi_adjust_cfa_offset -232\n"
    "    ret\n"
    "    .cfi_endproc\n"

    "uf_begin uf_call_forward\n"
    "    .cfi_startproc\n .cfi_personality 0x1b, personality\n"
    "    push %rbx\n .cfi_adjust_cfa_offset 8\n .cfi_rel_offset %rbx, 0\n"
    "    sub $128, %rsp\n .cfi_adjust_cfa_offset 128\n"
    "    mov %rdi, %rbx\n mov 24(%rbx), %rax\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"
    "    movups 16 * \\n(%rax), %xmm0\n movups %xmm0, 16 * \\n(%rsp)\n"
    "    .endr\n"
    "    uf_load_arguments %rbx\n"
    "    call *(%rbx)\n"
    "    movq $0, (%rbx)\n mov %rax, 8(%rbx)\n mov %rdx, 88(%rbx)\n"
    "    movups %xmm0, 96(%rbx)\n movups %xmm1, 112(%rbx)\n"
    "    add $128, %rsp\n .cfi_adjust_cfa_offset -128\n"
    "    pop %rbx\n .cfi_adjust_cfa_offset -8\n .cfi_restore %rbx\n"
    "    ret\n"
    "    .cfi_endproc\n"
    ".popsection");
// clang-format on

__attribute__((visibility("hidden"))) void uf_thunk_stubs(void);

uf_word uf_call_argument(const uf_call *call, int index)
{
    return index < IN_REGISTERS ? call->registers[index] : call->stack[index - IN_REGISTERS];
}

const void *uf_call_origin(const uf_call *call)
{
    return call->stack[-1].pointer;
}

static uf_function stub(size_t index)
{
    uf_word address = {.function = uf_thunk_stubs};
    address.number += STUB_SIZE * index;
    return address.function;
}

uf_function uf_thunk_for(uf_handler *handler, uf_function target)
{
    for (size_t i = 0; i < pool_used && i < POOL_SIZE; i++)
        if (pool[i].handler == handler && pool[i].target == target)
            return stub(i);
    size_t index = pool_used++;
    if (index >= POOL_SIZE)
        return NULL;
    pool[index].target = target;
    pool[index].handler = handler;
    return stub(index);
}

bool uf_is_thunk(uf_function function)
{
    return (uintptr_t)function - (uintptr_t)uf_thunk_stubs < (uintptr_t)POOL_SIZE * STUB_SIZE;
}
