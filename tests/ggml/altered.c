// Linked to a release and named libggml.so, this is that release with other shaders. It defines the
// symbols under which the Vulkan backend looks for the three passes of a large soft-max, and fills
// them from the release's own. Each pass has a letter in PASSES:
//   '.' as it is; 'c' changed without harm; 'w' wrong: it subtracts where it should divide.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WORDS = 1 << 14, GENERATOR = 2, HEADER_WORDS = 5, OP_FSUB = 131, OP_FDIV = 136 };

uint32_t soft_max_large1_f32_data[MOST_WORDS], soft_max_large2_f32_data[MOST_WORDS],
    soft_max_large3_f32_data[MOST_WORDS];

static void alter(uint32_t *code, const char *data_name, const char *size_name, char how)
{
    const uint64_t *size = dlsym(RTLD_NEXT, size_name);
    const void *data = dlsym(RTLD_NEXT, data_name);
    if (!size || !data || *size > MOST_WORDS * sizeof *code)
        abort();
    memcpy(code, data, *size);
    code[GENERATOR] += how == 'c';
    for (size_t at = HEADER_WORDS; how == 'w' && at < *size / sizeof *code; at += code[at] >> 16)
        if ((code[at] & 0xffff) == OP_FDIV)
            code[at] += OP_FSUB - OP_FDIV;
}

#ifndef PASSES
#define PASSES "..."
#endif
#define ALTER(pass)                                                                                \
    alter(soft_max_large##pass##_f32_data, "soft_max_large" #pass "_f32_data",                     \
          "soft_max_large" #pass "_f32_len", PASSES[(pass)-1])

__attribute__((constructor)) static void alter_all(void)
{
    ALTER(1);
    ALTER(2);
    ALTER(3);
}
