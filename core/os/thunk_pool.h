// What thunk.c shares with each system's assembly in thunk_entry.c.
#ifndef UF_OS_THUNK_POOL_H
#define UF_OS_THUNK_POOL_H

#include "core/os/thunk.h"

enum { UF_POOL_SIZE = 1024, UF_STUB_SIZE = 16 };

_Static_assert(offsetof(uf_call, registers) == 32 && offsetof(uf_call, vectors) == 96 &&
                   sizeof(uf_call) == 224 && sizeof(uf_thunk) == 16,
               "the assembly has these numbers");

extern uf_thunk uf_thunk_pool[UF_POOL_SIZE];
extern _Atomic(uf_function) uf_exception_callback;
// The second counts words from the first argument on the stack.
extern const int uf_arguments_in_registers, uf_return_address_place;

// The first of the pool's stubs. Each puts its uf_thunk in r11, which holds no argument.
void uf_thunk_stubs(void);
#define UF_THUNK_STUBS                                                                             \
    ".set uf_stub, 0\n"                                                                            \
    ".rept 1024\n"                                                                                 \
    ".balign 16\n endbr64\n lea uf_thunk_pool + 16 * uf_stub(%rip), %r11\n jmp uf_thunk_enter\n"   \
    ".set uf_stub, uf_stub + 1\n"                                                                  \
    ".endr\n"

#endif
