// Finds tensors in a GGUF file.
#ifndef UF_GGUF_H
#define UF_GGUF_H

#include "core/os/file.h"

typedef struct uf_gguf uf_gguf;

uf_gguf *uf_gguf_open(const char *path, uf_error *error);
void uf_gguf_close(uf_gguf *gguf);
uf_mapping uf_gguf_mapping(const uf_gguf *gguf);
// "llama", as clean text; "" if the file does not say.
const char *uf_gguf_architecture(uf_arena *arena, const uf_gguf *gguf);
// Where a tensor starts in the file. False if there is none of that name, or the file ends before
// it. The caller checks that the bytes it wants from there on lie within the mapping.
bool uf_gguf_find(uf_gguf *gguf, const char *name, uint64_t *offset);

#endif
