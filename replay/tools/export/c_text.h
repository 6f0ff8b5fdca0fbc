// Untrusted names and bytes as C source that stays data.
#ifndef UF_C_TEXT_H
#define UF_C_TEXT_H

#include "core/graph/graph.h"

#include <stdio.h>

// A string literal.
void uf_c_string(FILE *out, const char *text);
// The text as lines of a block comment, each starting with " * ".
void uf_c_comment(FILE *out, const char *text);
// Letters, digits and underscores only, at most 40 of them.
char *uf_c_word(uf_arena *arena, const char *text, bool upper);
// Defines the constant array `name` with these bytes, as numbers of `type` where that is exact.
void uf_c_array(FILE *out, const char *name, uf_type_id type, const uint8_t *bytes, size_t size);

#endif
