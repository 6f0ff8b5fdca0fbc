// A kernel's parameters, as the PTX in its fat binary declares them.
#include "stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

typedef struct image {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size;
} image;

enum { PTX = 1, BINARY_HEADER_SIZE = 16 };

static void need(bool condition, const kernel *of)
{
    if (!condition) {
        fprintf(stderr, "the stand-in finds no PTX for %s\n", of->name);
        abort();
    }
}

// From the last image, which is for the newest GPU. Neighbours in time often share it.
static const char *text_of(const kernel *wanted)
{
    static const uint8_t *binary;
    static char *text;
    if (binary == wanted->binary)
        return text;
    binary = wanted->binary;
    const uint8_t *at = binary + BINARY_HEADER_SIZE, *end = at + ((const uint64_t *)binary)[1];
    const image *last = NULL;
    for (const image *next; at < end; at += next->header_size + next->size) {
        next = (const image *)at;
        last = next->kind == PTX ? next : last;
    }
    need(last, wanted);
    const char *packed = (const char *)last + last->header_size;
    size_t size = ZSTD_getFrameContentSize(packed, last->packed_size);
    need(size < ZSTD_CONTENTSIZE_ERROR, wanted);
    free(text);
    text = calloc(size + 1, 1);
    need(ZSTD_decompress(text, size, packed, last->packed_size) == size, wanted);
    return text;
}

// As ".param .u32 NAME", ".param .u64 .ptr .align 1 NAME" or ".param .align 8 .b8 NAME[48]".
static void add_parameter(kernel *to, const char *line, size_t *end)
{
    size_t alignment, size;
    if (sscanf(line, ".param .align %zu .b8 %*[^[][%zu]", &alignment, &size) != 2) {
        need(sscanf(line, ".param .%*c%zu", &size) == 1, to);
        alignment = size /= 8;
    }
    need(to->count < MOST_PARAMETERS, to);
    size_t offset = (*end + alignment - 1) / alignment * alignment;
    to->parameters[to->count].offset = offset;
    to->parameters[to->count++].size = size;
    *end = offset + size;
}

const kernel *stand_in_describe(kernel *wanted)
{
    if (wanted->described)
        return wanted;
    char heading[4096];
    snprintf(heading, sizeof heading, ".entry %s(", wanted->name);
    const char *start = strstr(text_of(wanted), heading);
    need(start, wanted);
    char *list = strndup(start, strcspn(start, ")"));
    size_t end = 0;
    for (const char *line = list; (line = strstr(line + 1, ".param "));)
        add_parameter(wanted, line, &end);
    free(list);
    wanted->described = true;
    return wanted;
}
