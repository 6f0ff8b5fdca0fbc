#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void uf_error_set(uf_error *error, uf_status status, const char *format, ...)
{
    // Formatted aside, so that the old message may be one of the arguments.
    uf_error fresh = {.status = status};
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    *error = fresh;
}
