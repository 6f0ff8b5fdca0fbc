// Linked to a release and named libggml.so, this is that release with a Debug build's range checks.
// It also prints the switches that it is given.
#include <dlfcn.h>
#include <ggml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define CHECKED(result, name, kind, count)                                                         \
    result name(enum kind number)                                                                  \
    {                                                                                              \
        result (*real)(enum kind);                                                                 \
        void *address = dlsym(RTLD_NEXT, #name);                                                   \
        if (number >= (count))                                                                     \
            abort();                                                                               \
        memcpy(&real, &address, sizeof real);                                                      \
        return real(number);                                                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

CHECKED(const char *, ggml_type_name, ggml_type, GGML_TYPE_COUNT)
CHECKED(int64_t, ggml_blck_size, ggml_type, GGML_TYPE_COUNT)
CHECKED(size_t, ggml_type_size, ggml_type, GGML_TYPE_COUNT)
CHECKED(const char *, ggml_op_name, ggml_op, GGML_OP_COUNT)
CHECKED(const char *, ggml_unary_op_name, ggml_unary_op, GGML_UNARY_OP_COUNT)
CHECKED(const char *, ggml_glu_op_name, ggml_glu_op, GGML_GLU_OP_COUNT)

__attribute__((constructor)) static void print_switches(void)
{
    for (char **setting = environ; *setting; setting++)
        if (strncmp(*setting, "GGML_", strlen("GGML_")) == 0)
            fprintf(stderr, "given %s\n", *setting);
}
