#include "replay/tools/export/c_text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LONGEST_WORD = 40, COMMENT_WIDTH = 92 };

// A question mark could start a trigraph.
void uf_c_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(out, *c < ' ' || *c > '~' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
    fputc('"', out);
}

// Nothing may end the comment, start another, or join two lines.
static bool needs_gap(const char *c)
{
    return (c[0] == '*' && c[1] == '/') || (c[0] == '/' && c[1] == '*') ||
           (c[0] == '?' && c[1] == '?');
}

void uf_c_comment(FILE *out, const char *text)
{
    size_t column = 0;
    fputs(*text ? " * " : " *", out);
    for (const char *c = text; *c; c++) {
        if (*c == ' ' && column + 1 + strcspn(c + 1, " ") > COMMENT_WIDTH) {
            fputs("\n * ", out);
            column = 0;
            continue;
        }
        fputc((unsigned char)*c < ' ' || *c == '\\' ? '_' : *c, out);
        column++;
        if (needs_gap(c))
            fputc(' ', out);
    }
    fputc('\n', out);
}

char *uf_c_word(uf_arena *arena, const char *text, bool upper)
{
    char *word = uf_arena_alloc(arena, LONGEST_WORD + 1, 1);
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)text; *c && length < LONGEST_WORD; c++) {
        if (*c < 128 && isalnum(*c))
            word[length++] = (char)(upper ? toupper(*c) : *c);
        else if (length && word[length - 1] != '_')
            word[length++] = '_';
    }
    if (length && word[length - 1] == '_')
        word[length - 1] = '\0';
    return word;
}

// A minus sign before 0 would be lost, and there is no literal for what is not finite.
static bool has_plain_floats(const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(float)) {
        float value;
        memcpy(&value, bytes + at, sizeof value);
        if (!isfinite(value) || (value == 0 && signbit(value)))
            return false;
    }
    return true;
}

void uf_c_array(FILE *out, const char *name, uf_type_id type, const uint8_t *bytes, size_t size)
{
    bool floats = type == UF_TYPE_F32 && size % 4 == 0 && has_plain_floats(bytes, size);
    bool integers = type == UF_TYPE_I32 && size % 4 == 0;
    size_t step = floats || integers ? 4 : 1, column = COMMENT_WIDTH;
    fprintf(out, "    static const %s %s[] = {",
            floats     ? "float"
            : integers ? "int32_t"
                       : "uint8_t",
            name);
    for (size_t at = 0; at < size; at += step) {
        union {
            float real;
            int32_t whole;
        } value = {0};
        memcpy(&value, bytes + at, step);
        if (column > COMMENT_WIDTH - 16) {
            fputs("\n       ", out);
            column = 0;
        }
        column += (size_t)(floats ? fprintf(out, " %.9g,", value.real)
                                  : fprintf(out, " %" PRId32 ",", value.whole));
    }
    fputs("\n    };\n", out);
}
