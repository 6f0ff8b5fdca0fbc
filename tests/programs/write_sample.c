// Writes a seeded trace that uses every field, and prints what a reader must find in it. The two
// outputs are the golden files of the current format version.
#include "tests/support/sample_trace.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: write_sample TRACE GRAPHS\n", stderr);
        return UF_BAD_INPUT;
    }
    char *text = write_sample_trace(argv[1], 1, (int)strtol(argv[2], NULL, 10));
    fputs(text, stdout);
    free(text);
    return UF_OK;
}
