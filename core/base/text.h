// Names in a trace are a stranger's bytes. These keep them text in every output.
#ifndef UF_TEXT_H
#define UF_TEXT_H

#include "core/base/alloc.h"

#include <stdint.h>

// `size` bytes as valid UTF-8 on one line: control characters, direction overrides and invalid
// bytes become \xNN. Clean text is unchanged, so the function may be applied twice.
char *uf_text_clean_n(uf_arena *arena, const char *bytes, size_t size);
char *uf_text_clean(uf_arena *arena, const char *text);

// Adds an item to a list such as "MUL_MAT+ADD", which may be empty.
char *uf_text_append(uf_arena *arena, const char *list, const char *separator, const char *item);
// "512 B", "1.5 MiB".
char *uf_text_size(uf_arena *arena, uint64_t bytes);
typedef enum uf_shell { UF_SHELL_POSIX, UF_SHELL_CMD, UF_SHELL_POWERSHELL } uf_shell;
extern uf_shell uf_user_shell;
// One word for that shell, quoted only if it has to be.
char *uf_text_shell(uf_arena *arena, const char *word);

// Lines on standard error, as clean text after the program's name.
void uf_print_message(const char *message);

bool uf_starts_with(const char *text, const char *prefix);
// The length of `text`, but at most `limit`.
size_t uf_length_within(const char *text, size_t limit);
// These three ignore the case of ASCII letters.
bool uf_same_name(const char *a, const char *b);
bool uf_name_starts_with(const char *text, const char *prefix);
bool uf_name_contains(const char *text, const char *part);
// Cuts the next part that is not empty off `*rest`, or gives NULL. `*rest` may be NULL.
char *uf_next_part(char **rest, const char *separators);
// Whether "0.9.4" comes before "0.12.0", by their dotted numbers.
bool uf_version_before(const char *version, const char *other);
// "" or "s".
const char *uf_plural(uint64_t count);

#endif
