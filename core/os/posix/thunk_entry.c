// Thunks for the System V ABI of x86-64.
#include "core/os/thunk_pool.h"

const int uf_arguments_in_registers = 6, uf_return_address_place = -1;

// The unwinder calls this for uf_call_forward's frame, once to search and once to clean up.
__attribute__((used)) static int personality(int version, int actions)
{
    enum { CLEANING_UP = 2, CONTINUE_UNWINDING = 8 };
    (void)version;
    if ((actions & CLEANING_UP) && uf_exception_callback)
        uf_exception_callback();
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

    "uf_begin uf_thunk_stubs\n" UF_THUNK_STUBS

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
