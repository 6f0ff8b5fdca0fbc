#include "core/trace/spirv.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uf_spirv_access access;
    if (uf_spirv_scan(data, size, &access) &&
        (access.readable | access.writable) & ~access.declared)
        abort();
    return 0;
}
