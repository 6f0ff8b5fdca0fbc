// Finds a tensor by the name that a user typed.
#ifndef UF_SHOW_LOOKUP_H
#define UF_SHOW_LOOKUP_H

#include "core/trace/model.h"

// Letter case matters only among names that differ in nothing else. Unless exactly one tensor has
// the name, the error lists the candidates.
bool uf_look_up_tensor(const uf_step *step, const char *name, int32_t *index, uf_error *error);

#endif
