// Writes the stand-in for a matrix of some type, with values of about RMS, for ggml to judge.
// usage: made_up_blocks NAME BLOCK SIZE BLOCKS RMS FILE
#include "core/os/file.h"
#include "core/random/recipe.h"

#include <math.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 7)
        return UF_BAD_INPUT;
    uf_type type = uf_type_find(argv[1], (uint32_t)strtoul(argv[2], NULL, 10),
                                (uint32_t)strtoul(argv[3], NULL, 10));
    uint64_t size = strtoull(argv[4], NULL, 10) * type.size, first = size / 3 | 1;
    double limit = strtod(argv[5], NULL) * sqrt(3);
    uf_recipe recipe = {.low = -limit, .high = limit, .seed = 1};
    uint8_t *bytes = uf_alloc(size, 1);
    // In two pieces that part within a block, as a loader's may.
    bool ok = uf_make_up(&recipe, type, 0, first, bytes) &&
              uf_make_up(&recipe, type, first, size - first, bytes + first) &&
              uf_write_file(argv[6], bytes, size, &(uf_error){0});
    free(bytes);
    return ok ? UF_OK : UF_CANNOT_RUN;
}
