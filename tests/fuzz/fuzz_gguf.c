#include "core/trace/gguf.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uf_error error;
    uf_gguf *gguf = uf_gguf_open(fuzz_file(data, size), &error);
    static const char *const names[] = {"", "a", "token_embd.weight", "output.weight"};
    for (size_t i = 0; gguf && i < UF_COUNT(names); i++) {
        uint64_t offset;
        if (uf_gguf_find(gguf, names[i], &offset) && offset > size)
            abort();
    }
    uf_gguf_close(gguf);
    return 0;
}
