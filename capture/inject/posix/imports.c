#include "capture/inject/posix/imports.h"

#include "core/os/file.h"
#include "core/os/self.h"

#include <dlfcn.h>
#include <string.h>

uf_function uf_import_from_dependency(const char *name, const void *caller)
{
    const char *path = uf_library_path((uf_word){.pointer = (void *)caller}.function);
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return NULL;
    uf_word found = {.function = uf_library_function(library, name)};
    dlclose(library);
    return found.pointer && !uf_self_holds(found.pointer) ? found.function : NULL;
}

static bool same_stem(const char *path, const char *other_path)
{
    const char *name = uf_base_name(path), *other = uf_base_name(other_path);
    size_t length = strcspn(name, ".-");
    return length == strcspn(other, ".-") && memcmp(name, other, length) == 0;
}

// A process may hold two major versions of a library, and a caller is bound to its own. A library
// of another name that comes first is a tool like us, and keeps its turn.
static uf_function find_target(const char *name, const void *caller)
{
    void *library = uf_self_find_library(name, caller);
    uf_function first = library ? uf_library_function(library, name) : NULL;
    uf_function own = first ? uf_import_from_dependency(name, caller) : NULL;
    if (!own || own == first || !same_stem(uf_library_path(own), uf_library_path(first)))
        return first;
    // The handle is kept, so that the route stays good.
    return dlopen(uf_library_path(own), RTLD_LAZY | RTLD_NOLOAD) ? own : first;
}

uf_function uf_import_find(const char *name, const void *caller)
{
    uf_function function = find_target(name, caller);
    // A failed look-up of ours must not be the program's next dlerror.
    dlerror();
    return function;
}
