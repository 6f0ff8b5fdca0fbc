// Where a shader's buffer device addresses come from.
#ifndef UF_TRACE_ADDRESSES_H
#define UF_TRACE_ADDRESSES_H

#include "core/trace/spirv.h"

// Sets pushed_addresses and other_addresses. `code` is `count` words of whole instructions.
void uf_follow_addresses(const char *code, size_t count, uint32_t id_count,
                         uf_spirv_access *access);

#endif
