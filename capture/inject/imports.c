#include "capture/inject/imports.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct route {
    struct route *next;
    const char *name;
    const void *caller;
    uf_function function;
} route;

enum { BUCKET_BITS = 12 };

static _Atomic(route *) routes[1 << BUCKET_BITS];

uf_function uf_import_target(const char *name, const void *caller)
{
    _Atomic(route *) *bucket =
        &routes[(uintptr_t)caller * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS)];
    for (const route *known = *bucket; known; known = known->next)
        if (known->caller == caller && known->name == name)
            return known->function;
    uf_function function = uf_import_find(name, caller);
    route *made = function ? malloc(sizeof *made) : NULL;
    if (made) {
        *made = (route){*bucket, name, caller, function};
        while (!atomic_compare_exchange_weak(bucket, &made->next, made))
            ;
    }
    return function;
}
