// Stands between a caller and a function whose signature is not known for certain. A thunk gives
// each call to a handler, and then passes it on with every argument: all that are in registers,
// and 128 bytes on the stack. Results come back likewise.
#ifndef UF_OS_THUNK_H
#define UF_OS_THUNK_H

#include "core/os/system.h"

#include <stdint.h>

typedef union uf_word {
    uintptr_t number;
    void *pointer;
    uf_function function;
} uf_word;

typedef struct uf_call uf_call;
typedef void uf_handler(uf_call *call);

typedef struct uf_thunk {
    _Atomic(uf_handler *) handler;
    uf_function target;
} uf_thunk;

struct uf_call {
    // Runs when the handler returns, unless it is NULL by then. It starts as the thunk's.
    uf_function target;
    uf_word result; // of uf_call_forward; a handler may change it
    const uf_thunk *thunk;
    // The rest is the thunk's own.
    const uf_word *stack;
    uf_word registers[6], vector_count, second_result;
    uint8_t vectors[8][16];
};

// Counts the arguments that are integers or pointers, from 0. Of a type that is narrower than a
// word, only the low bits mean anything.
uf_word uf_call_argument(const uf_call *call, int index);
// The return address.
const void *uf_call_origin(const uf_call *call);
// Calls the target now, for a handler that has more to do afterwards.
uf_word uf_call_forward(uf_call *call);
// `callback` runs when an exception leaves uf_call_forward, so that a handler is cut short.
void uf_call_on_exception(void (*callback)(void));

// A function that leads through `handler` to `target`; the same pair gives the same function. NULL
// if there are too many. Thread-safe.
uf_function uf_thunk_for(uf_handler *handler, uf_function target);
bool uf_is_thunk(uf_function function);

// Defines and exports the function `name`. `variable` is a static with UF_THUNK_VARIABLE, whose
// type is uf_thunk or starts with one.
#define UF_THUNK_VARIABLE __attribute__((used))
#define UF_THUNK_BODY(name, variable)                                                              \
    ".globl " #name "\n" #name ":\n endbr64\n lea " #variable "(%rip), %r11\n jmp "                \
    "uf_thunk_enter\n"
#ifdef _WIN32
#define UF_EXPORT_THUNK(name, variable)                                                            \
    __asm__(".section .drectve\n .ascii \" -export:" #name                                         \
            "\"\n .text\n" UF_THUNK_BODY(name, variable))
#else
#define UF_EXPORT_THUNK(name, variable)                                                            \
    __asm__(".pushsection .text\n .type " #name                                                    \
            ", @function\n" UF_THUNK_BODY(name, variable) ".popsection")
#endif

#endif
