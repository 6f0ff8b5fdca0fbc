// Where the libraries of a ggml build lie. Nothing here loads one.
#ifndef UF_GGML_FOLDER_H
#define UF_GGML_FOLDER_H

#include "core/base/alloc.h"

// For what the user gave as --ggml: the path of libggml under whatever name it has, or of
// libggml-base where the program has the rest linked in. NULL on failure.
const char *uf_ggml_find(uf_arena *arena, const char *given, uf_error *error);

// The paths of the backend libraries in the folder of `library`, in the folders below it, and where
// installs keep them. An stb_ds array.
const char **uf_ggml_backend_files(uf_arena *arena, const char *library);

#endif
