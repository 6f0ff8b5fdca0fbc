#include "replay/verdict/minimize.h"

#include "core/base/containers.h"

static int32_t *without(const int32_t *set, size_t first, size_t end)
{
    int32_t *rest = NULL;
    for (size_t i = 0; i < arrlenu(set); i++)
        if (i < first || i >= end)
            arrput(rest, set[i]);
    return rest;
}

void uf_minimize(int32_t **set, uf_set_test *holds, void *context)
{
    for (size_t width = SIZE_MAX; width > 1;) {
        width = (UF_MIN(width, arrlenu(*set)) + 1) / 2;
        for (size_t end = arrlenu(*set), first; end > 0; end = first) {
            first = end - UF_MIN(width, end);
            int32_t *rest = without(*set, first, end);
            bool enough = holds(context, rest);
            int32_t *unwanted = enough ? *set : rest;
            *set = enough ? rest : *set;
            arrfree(unwanted);
        }
    }
}
