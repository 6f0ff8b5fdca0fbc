#include "capture/inject/imports.h"

#include "core/os/file.h"
#include "core/os/self.h"

uf_function uf_import_find(const char *name, const void *caller)
{
    void *library = uf_self_find_library(name, caller);
    return library ? uf_library_function(library, name) : NULL;
}
