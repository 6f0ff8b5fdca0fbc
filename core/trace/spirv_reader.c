#include "core/trace/spirv_reader.h"

#include <string.h>

enum { WORD = sizeof(uint32_t), HEADER_WORDS = 5, ID_BOUND_WORD = 3, MAX_IDS = 4194304 };

uint32_t uf_spirv_word(const uf_spirv_reader *reader, size_t index)
{
    uint32_t value = 0;
    if (index < reader->length)
        memcpy(&value, reader->at + index * WORD, WORD);
    return value;
}

bool uf_spirv_open(uf_spirv_reader *reader, const void *code, size_t size)
{
    *reader = (uf_spirv_reader){.malformed = true};
    if (size % WORD || size / WORD < HEADER_WORDS)
        return false;
    *reader = (uf_spirv_reader){code, (const char *)code + size, .length = HEADER_WORDS};
    reader->id_count = uf_spirv_word(reader, ID_BOUND_WORD);
    reader->malformed = uf_spirv_word(reader, 0) != UF_SPIRV_MAGIC || reader->id_count == 0 ||
                        reader->id_count > MAX_IDS;
    return !reader->malformed;
}

bool uf_spirv_next(uf_spirv_reader *reader)
{
    if (reader->malformed)
        return false;
    reader->at += (size_t)reader->length * WORD;
    reader->length = 0;
    if (reader->at == reader->end)
        return false;
    uint32_t head;
    memcpy(&head, reader->at, WORD);
    reader->malformed = head >> 16 == 0 || head >> 16 > (size_t)(reader->end - reader->at) / WORD;
    reader->op = head & 0xffff;
    reader->length = reader->malformed ? 0 : head >> 16;
    return !reader->malformed;
}
