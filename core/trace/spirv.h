// What a shader may do with its bindings, from its decorations alone. That works for shaders with
// extensions that no installed tool knows.
#ifndef UF_TRACE_SPIRV_H
#define UF_TRACE_SPIRV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Masks have a bit per binding of set 0. An array of descriptors runs on to the last bit.
typedef struct uf_spirv_access {
    uint32_t declared, readable, writable;
    // A shader that only works on the addresses that the driver hands its functions has neither.
    uint32_t pushed_addresses; // a bit per 64-bit word of push constants that it uses as one
    bool other_addresses;      // it takes one from a buffer, or builds one that we cannot follow
    bool other_bindings;       // it declares bindings that the masks cannot hold
} uf_spirv_access;

// Takes any bytes, at any alignment. False if they are not SPIR-V.
bool uf_spirv_scan(const void *code, size_t size, uf_spirv_access *access);

#endif
