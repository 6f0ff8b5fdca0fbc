// What a kernel's mangled name says. Device code follows the Itanium C++ ABI on every system.
#ifndef UF_CAPTURE_CUDA_SIGNATURE_H
#define UF_CAPTURE_CUDA_SIGNATURE_H

#include "core/trace/model.h"

// Returns the name with its template arguments, or as much of it as is understood. Sets the kind
// of each parameter, whose offset and size are given. Any text is safe.
const char *cuda_read_signature(uf_arena *arena, const char *mangled, uf_parameter *parameters,
                                uint32_t count);

#endif
