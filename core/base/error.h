// The reason for a failure is written where it starts; callers only pass it on.
#ifndef UF_ERROR_H
#define UF_ERROR_H

#include <stdbool.h>

#define UF_PRINTF(text, first) __attribute__((format(printf, text, first)))

// The exit codes of every command but `record`.
typedef enum uf_status {
    UF_OK = 0,
    UF_FOUND = 1,
    UF_BAD_INPUT = 2,
    UF_CANNOT_RUN = 125,
} uf_status;

typedef struct uf_error {
    uf_status status;
    char message[1024];
} uf_error;

void uf_error_set(uf_error *error, uf_status status, const char *format, ...) UF_PRINTF(3, 4);

// Fills `error` and yields false, for `return uf_fail(...)`.
#define uf_fail(...) (uf_error_set(__VA_ARGS__), false)

#endif
