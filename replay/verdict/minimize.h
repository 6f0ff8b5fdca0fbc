// Delta debugging: shrinks a set for as long as a test still holds for it.
#ifndef UF_MINIMIZE_H
#define UF_MINIMIZE_H

#include <stdbool.h>
#include <stdint.h>

// A set is an stb_ds array, so NULL is the empty one.
typedef bool uf_set_test(void *context, const int32_t *set);

// Tries without each half, then each quarter, and so on down to single members; that takes about
// 2 log n tests for each member that has to stay. Later members are dropped first, and the order is
// kept. The test is taken to hold for `*set`, and may be asked about the empty set.
void uf_minimize(int32_t **set, uf_set_test *holds, void *context);

#endif
