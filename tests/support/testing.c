#include "tests/support/testing.h"

#include <stdlib.h>

void test_fail(const uf_error *error, const char *file, int line)
{
    print_error("%s\n", error->message);
    _fail(file, line);
    abort();
}

#ifdef UF_SANITIZED
// On AMD processors Mesa keeps a table in a global variable and never frees it. LeakSanitizer would
// report that once the driver is unloaded, so no library is.
__attribute__((visibility("default"))) int dlclose(void *library);
int dlclose(void *library)
{
    (void)library;
    return 0;
}
#endif
