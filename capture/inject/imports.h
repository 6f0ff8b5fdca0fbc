// Functions of other libraries whose calls the capture library watches by name.
#ifndef UF_CAPTURE_IMPORTS_H
#define UF_CAPTURE_IMPORTS_H

#include "core/os/thunk.h"

// For a function that the capture library exports too: the one that the code at `caller` would
// have reached otherwise, or NULL. `name` must stay at its address. Thread-safe, and quick after
// the first call from each place.
uf_function uf_import_target(const char *name, const void *caller);
// The same without remembering. Each system has its own.
uf_function uf_import_find(const char *name, const void *caller);

// Whether an argument of 9 to 16 bytes is one word that points to it, or else two that hold it.
#ifdef _WIN32
enum { UF_STRUCTS_BY_ADDRESS = true };
#else
enum { UF_STRUCTS_BY_ADDRESS = false };
#endif

#endif
