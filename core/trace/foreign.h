// Names the files that people pass in place of a trace.
#ifndef UF_TRACE_FOREIGN_H
#define UF_TRACE_FOREIGN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UF_FOREIGN_SAMPLE = 512 };

// `kind` completes "FILE is ...", and `advice` follows it where a trace was wanted.
typedef struct uf_foreign {
    const char *kind, *advice;
} uf_foreign;

// From the first bytes of a file that lacks the signature.
uf_foreign uf_describe_foreign(const uint8_t *start, size_t size);
bool uf_looks_like_text(const uint8_t *start, size_t size);

#endif
