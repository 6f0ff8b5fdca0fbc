#include "replay/tools/show/values.h"

#include "core/graph/values.h"
#include "core/os/file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

uf_statistics uf_take_statistics(const uf_tensor *tensor, const uint8_t *bytes)
{
    uf_statistics s = {.min = INFINITY, .max = -INFINITY};
    if (uf_elements(tensor) == 0)
        return s;
    double *row = uf_alloc((size_t)tensor->ne[0], sizeof *row), sum = 0;
    for (uint64_t r = 0, element = 0; r < uf_rows(tensor); r++) {
        uf_decode_row(tensor, bytes, r, row);
        for (int64_t i = 0; i < tensor->ne[0]; i++, element++) {
            double value = row[i];
            if (element < UF_FIRST_VALUES)
                s.first[element] = value;
            if (isnan(value)) {
                s.first_nan = s.nan++ ? s.first_nan : element;
            } else if (isinf(value)) {
                s.inf++;
            } else {
                s.finite++;
                s.zero += value == 0;
                s.min = UF_MIN(s.min, value);
                s.max = UF_MAX(s.max, value);
                sum += value;
            }
        }
    }
    s.mean = sum / (double)UF_MAX(s.finite, 1);
    free(row);
    return s;
}

typedef struct array {
    const uf_tensor *tensor;
    const uint8_t *bytes;
} array;

// NULL for a type that NumPy lacks.
static const char *numpy_type(uf_type_id type)
{
    static const char *const names[UF_TYPE_UNKNOWN + 1] = {
        [UF_TYPE_F32] = "<f4", [UF_TYPE_F16] = "<f2", [UF_TYPE_F64] = "<f8", [UF_TYPE_I8] = "|i1",
        [UF_TYPE_I16] = "<i2", [UF_TYPE_I32] = "<i4", [UF_TYPE_I64] = "<i8"};
    return names[type];
}

// Version 1.0: ten bytes, and a Python dictionary that is padded so that the data is aligned.
static void write_header(FILE *out, const uf_tensor *tensor)
{
    enum { PREFIX = 10, ALIGNMENT = 64 };
    uf_arena arena = {0};
    const char *shape = "", *type = numpy_type(tensor->type.id);
    for (int d = UF_MAX_DIMS - 1; d >= 0; d--)
        if (*shape || d == 0 || tensor->ne[d] != 1)
            shape = uf_arena_printf(&arena, "%s%" PRId64 ",", shape, tensor->ne[d]);
    const char *fields =
        uf_arena_printf(&arena, "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }",
                        type ? type : "<f4", shape);
    int length = ((PREFIX + (int)strlen(fields)) / ALIGNMENT + 1) * ALIGNMENT - PREFIX;
    fprintf(out, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, fields);
    uf_arena_free(&arena);
}

static bool write_array(FILE *out, void *context, uf_error *error)
{
    const array *a = context;
    const uf_tensor *tensor = a->tensor;
    (void)error;
    write_header(out, tensor);
    if (uf_elements(tensor) == 0)
        return true;
    size_t width = (size_t)tensor->ne[0];
    bool native = numpy_type(tensor->type.id);
    size_t size = native ? tensor->type.size : sizeof(float);
    double *values = uf_alloc(width, sizeof *values);
    uint8_t *row = uf_alloc(width, size);
    for (uint64_t r = 0; r < uf_rows(tensor); r++) {
        const uint8_t *start = a->bytes + uf_row_offset(tensor, r);
        for (size_t i = 0; native && i < width; i++)
            memcpy(row + i * size, start + i * tensor->nb[0], size);
        if (!native && uf_decode_row(tensor, a->bytes, r, values))
            uf_encode(UF_TYPE_F32, values, width, row);
        fwrite(row, size, width, out);
    }
    free(values);
    free(row);
    return true;
}

bool uf_write_npy(const char *path, const uf_tensor *tensor, const uint8_t *bytes, uf_error *error)
{
    return uf_print_file(path, write_array, &(array){tensor, bytes}, error);
}
