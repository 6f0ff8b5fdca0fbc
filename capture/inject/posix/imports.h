#ifndef UF_CAPTURE_POSIX_IMPORTS_H
#define UF_CAPTURE_POSIX_IMPORTS_H

#include "capture/inject/imports.h"

// A function of the library that holds `caller`, or of one that it needs; NULL if that is ours.
uf_function uf_import_from_dependency(const char *name, const void *caller);

#endif
