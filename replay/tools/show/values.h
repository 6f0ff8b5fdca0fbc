// A tensor's values, summed up or written out. Its type is known, and its rows are whole blocks.
#ifndef UF_SHOW_VALUES_H
#define UF_SHOW_VALUES_H

#include "core/graph/graph.h"

enum { UF_FIRST_VALUES = 8 };

typedef struct uf_statistics {
    uint64_t finite, nan, inf, zero;
    double min, max, mean; // of the finite values
    uint64_t first_nan;    // an element's number
    double first[UF_FIRST_VALUES];
} uf_statistics;

uf_statistics uf_take_statistics(const uf_tensor *tensor, const uint8_t *bytes);

// As a NumPy array, with the outermost dimension first. Types that NumPy lacks become float32.
bool uf_write_npy(const char *path, const uf_tensor *tensor, const uint8_t *bytes, uf_error *error);

#endif
