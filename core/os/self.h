// The process that we run in, as a library that was loaded into it sees it.
#ifndef UF_OS_SELF_H
#define UF_OS_SELF_H

#include "core/base/alloc.h"
#include "core/os/system.h"

#include <stdint.h>

// One lock for the whole process (or shared library). Not recursive.
void uf_self_lock(void);
void uf_self_unlock(void);
// Sets what is called when the process exits, after the libraries that use this one have ended.
// The call is left out if the lock can no longer be had.
void uf_self_on_end(void (*call)(void));
// Has every fork call `before`, and then `in_parent` or `in_child`.
void uf_self_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

enum { UF_PATH_SIZE = 4096 };

int uf_self_id(void);
// NULL-terminated.
const char *const *uf_self_arguments(uf_arena *arena);
const char *const *uf_self_environment(void);

// Tells a file from a later one at the same path. False if there is none.
bool uf_file_stamp(const char *path, uint64_t *stamp);
typedef enum uf_claim { UF_CLAIMED, UF_TAKEN, UF_UNCLAIMABLE } uf_claim;
// Makes a file with this text, unless that name is taken.
uf_claim uf_file_claim(const char *path, const char *text);

// A name with no unusual characters for a folder. It serves other processes for as long as this
// one lives.
const char *uf_self_alias(uf_arena *arena, const char *folder);

// The files that are open for reading only and begin with these four bytes; NULL-terminated.
const char *const *uf_self_open_files(uf_arena *arena, const char magic[4]);

typedef struct uf_mapped_file {
    const char *path; // NULL ends a list
    uintptr_t start, end;
    uint64_t offset;
} uf_mapped_file;

// The shared read-only mappings of files.
const uf_mapped_file *uf_self_mapped_files(uf_arena *arena);

// A handle for uf_library_function on a library that defines `name`, other than the one that this
// code is in: the first that the code at `caller` would reach without ours. NULL if there is none.
void *uf_self_find_library(const char *name, const void *caller);
// Whether an address is in the library that this code is in.
bool uf_self_holds(const void *address);
// Whether reading the word at `address` would succeed.
bool uf_self_can_read(const void *address);
// A function of the program or of a library in its global scope, or NULL.
uf_function uf_self_function(const char *name);

#endif
