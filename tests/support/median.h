#ifndef UF_TEST_MEDIAN_H
#define UF_TEST_MEDIAN_H

#include <stddef.h>

void sort_values(double *values, size_t count);
// Sorts the values, of which there must be at least one.
double median(double *values, size_t count);

#endif
