// Where a shader's buffer device addresses come from.
#ifndef UF_TRACE_ADDRESSES_H
#define UF_TRACE_ADDRESSES_H

#include "core/trace/spirv.h"
#include "core/trace/spirv_reader.h"

// Sets pushed_addresses and other_addresses. `module` stands before its first instruction.
void uf_follow_addresses(uf_spirv_reader module, uf_spirv_access *access);

#endif
