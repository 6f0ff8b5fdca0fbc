// cmocka, with the headers that it expects before it.
#ifndef UF_TESTING_H
#define UF_TESTING_H

#include "core/base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Fails the test with the error's message.
_Noreturn void test_fail(const uf_error *error, const char *file, int line);

#define assert_ok(call, error) ((call) ? (void)0 : test_fail(error, __FILE__, __LINE__))

#endif
