// A temporary working folder for a group of tests.
#ifndef UF_SCRATCH_H
#define UF_SCRATCH_H

#include "core/os/file.h"
#include "tests/support/testing.h"

// Setup and teardown for cmocka_run_group_tests.
int scratch_enter(void **state);
int scratch_leave(void **state);

// Whole files. What is read lasts until teardown.
uint8_t *scratch_read(const char *path, size_t *size);
void scratch_write(const char *path, const void *bytes, size_t size);

void check_contains(const char *text, const char *part, const char *file, int line);
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

#endif
