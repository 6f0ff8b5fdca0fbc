// Elements as numbers.
#ifndef UF_VALUES_H
#define UF_VALUES_H

#include "core/graph/graph.h"

float uf_half_to_float(uint16_t half);
uint16_t uf_float_to_half(float value);

// Decodes `count` consecutive elements, a whole number of blocks, from bytes of any alignment.
// False for UF_TYPE_UNKNOWN.
bool uf_decode(uf_type_id type, const void *bytes, size_t count, double *values);
// The reverse, rounding as ggml's copies do. False for a type that no graph can write.
bool uf_encode(uf_type_id type, const double *values, size_t count, void *bytes);
bool uf_can_encode(uf_type_id type);

// The same for one row of a strided tensor, whose first element lies at `data`. Rows count
// through dimensions 1 to 3.
bool uf_decode_row(const uf_tensor *tensor, const void *data, uint64_t row, double *values);
bool uf_encode_row(const uf_tensor *tensor, void *data, uint64_t row, const double *values);
// Bytes from the tensor's first element to that of a row.
uint64_t uf_row_offset(const uf_tensor *tensor, uint64_t row);

#endif
