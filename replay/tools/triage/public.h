// What a report may say about a run: nothing of the user's prompts, secrets or folders.
#ifndef UF_TRIAGE_PUBLIC_H
#define UF_TRIAGE_PUBLIC_H

#include "core/trace/catalog.h"

// The program's name with its flags and their numbers and keywords. All else becomes "...".
const char *uf_public_command(uf_arena *arena, const uf_header *header);
// "NAME=value", or "NAME=..." unless the value is a number or a keyword.
const char *uf_public_setting(uf_arena *arena, const char *setting);
// A message with each absolute path cut down to its last part.
const char *uf_public_text(uf_arena *arena, const uf_catalog *catalog, const char *text);

#endif
