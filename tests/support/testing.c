#include "tests/support/testing.h"

#include <stdlib.h>

void test_fail(const uf_error *error, const char *file, int line)
{
    print_error("%s\n", error->message);
    _fail(file, line);
    abort();
}
