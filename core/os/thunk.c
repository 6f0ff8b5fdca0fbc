// This file also goes into users' programs, and runs before the sanitizers have started, so it
// calls nothing.
#include "core/os/thunk_pool.h"

#include <stdatomic.h>

#ifndef __x86_64__
#error "Thunks are written for x86-64 only."
#endif

UF_THUNK_VARIABLE uf_thunk uf_thunk_pool[UF_POOL_SIZE];
_Atomic(uf_function) uf_exception_callback;
static atomic_size_t pool_used;

void uf_call_on_exception(void (*callback)(void))
{
    uf_exception_callback = callback;
}

uf_word uf_call_argument(const uf_call *call, int index)
{
    return index < uf_arguments_in_registers ? call->registers[index]
                                             : call->stack[index - uf_arguments_in_registers];
}

const void *uf_call_origin(const uf_call *call)
{
    return call->stack[uf_return_address_place].pointer;
}

static uf_function stub(size_t index)
{
    uf_word address = {.function = uf_thunk_stubs};
    address.number += UF_STUB_SIZE * index;
    return address.function;
}

uf_function uf_thunk_for(uf_handler *handler, uf_function target)
{
    for (size_t i = 0; i < pool_used && i < UF_POOL_SIZE; i++)
        if (uf_thunk_pool[i].handler == handler && uf_thunk_pool[i].target == target)
            return stub(i);
    size_t index = pool_used++;
    if (index >= UF_POOL_SIZE)
        return NULL;
    uf_thunk_pool[index].target = target;
    uf_thunk_pool[index].handler = handler;
    return stub(index);
}

bool uf_is_thunk(uf_function function)
{
    return (uintptr_t)function - (uintptr_t)uf_thunk_stubs < (uintptr_t)UF_POOL_SIZE * UF_STUB_SIZE;
}
