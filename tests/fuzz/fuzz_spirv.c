#include "core/trace/spirv.h"
#include "replay/gpu/shader.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uf_spirv_access access;
    if (uf_spirv_scan(data, size, &access) &&
        (access.readable | access.writable) & ~access.declared)
        abort();
    // libFuzzer's copy of the input comes from malloc, and so is aligned.
    uf_shader_slots((const uint32_t *)(const void *)data, size);
    return 0;
}
