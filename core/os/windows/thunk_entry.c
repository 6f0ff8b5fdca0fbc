// Thunks for the x64 calling convention of Windows: four arguments in registers, by position, and
// 32 bytes above the return address that belong to the callee.
#include "core/os/thunk_pool.h"

const int uf_arguments_in_registers = 4, uf_return_address_place = -5;

// Called for uf_call_forward's frame while an exception unwinds the stack.
__attribute__((used)) static int unwinding(void)
{
    enum { CONTINUE_SEARCH = 1 };
    if (uf_exception_callback)
        uf_exception_callback();
    return CONTINUE_SEARCH;
}

// clang-format off
__asm__(
    ".text\n"
    ".macro uf_load_arguments call\n"
    "    mov 32(\\call), %rcx\n mov 40(\\call), %rdx\n mov 48(\\call), %r8\n mov 56(\\call), %r9\n"
    "    .irp n, 0, 1, 2, 3, 4, 5\n movups 96 + 16 * \\n(\\call), %xmm\\n\n .endr\n"
    ".endm\n"
    ".globl uf_thunk_stubs\n .balign 16\n uf_thunk_stubs:\n" UF_THUNK_STUBS

    // Builds a uf_call on the stack, 32 bytes up, and runs the handler.
    ".globl uf_thunk_enter\n .balign 16\n .seh_proc uf_thunk_enter\n uf_thunk_enter:\n"
    "    sub $264, %rsp\n .seh_stackalloc 264\n .seh_endprologue\n"
    "    lea 32(%rsp), %r10\n"
    "    mov %rcx, 32(%r10)\n mov %rdx, 40(%r10)\n mov %r8, 48(%r10)\n mov %r9, 56(%r10)\n"
    "    .irp n, 0, 1, 2, 3, 4, 5\n movups %xmm\\n, 96 + 16 * \\n(%r10)\n .endr\n"
    "    mov 8(%r11), %rax\n mov %rax, (%r10)\n movq $0, 8(%r10)\n mov %r11, 16(%r10)\n"
    "    lea 304(%rsp), %rax\n mov %rax, 24(%r10)\n"
    "    mov %r10, %rcx\n call *(%r11)\n"
    "    lea 32(%rsp), %r10\n uf_load_arguments %r10\n"
    "    mov 8(%r10), %rax\n mov (%r10), %r11\n test %r11, %r11\n jz 1f\n"
    "    add $264, %rsp\n rex.W jmp *%r11\n"
    "1:  add $264, %rsp\n ret\n"
    ".seh_endproc\n"

    ".globl uf_call_forward\n .balign 16\n .seh_proc uf_call_forward\n uf_call_forward:\n"
    "    .seh_handler unwinding, @unwind\n"
    "    push %rbx\n .seh_pushreg %rbx\n sub $160, %rsp\n .seh_stackalloc 160\n .seh_endprologue\n"
    "    mov %rcx, %rbx\n mov 24(%rbx), %rax\n"
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"
    "    movups 16 * \\n(%rax), %xmm0\n movups %xmm0, 32 + 16 * \\n(%rsp)\n"
    "    .endr\n"
    "    uf_load_arguments %rbx\n"
    "    call *(%rbx)\n"
    "    movq $0, (%rbx)\n mov %rax, 8(%rbx)\n movups %xmm0, 96(%rbx)\n"
    "    add $160, %rsp\n pop %rbx\n ret\n"
    ".seh_endproc\n");
// clang-format on
