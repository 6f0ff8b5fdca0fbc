// Made-up bytes for a trace's weights, and for whatever it did not record. The same trace always
// gets the same, in any layout.
#ifndef UF_STAND_INS_H
#define UF_STAND_INS_H

#include "core/trace/reader.h"

typedef struct uf_stand_ins uf_stand_ins;

// False for a fill, and for recorded inputs and state.
bool uf_takes_stand_in(const uf_catalog *catalog, const uf_event *write);

uf_stand_ins *uf_stand_ins_open(uf_trace *trace);
void uf_stand_ins_close(uf_stand_ins *stand_ins);

// Fills `bytes` for a piece of the range of `write`, which is among the events of `step`. Steps
// come in order. Fails with UF_CANNOT_RUN if a graph reads a type whose layout is unknown.
bool uf_stand_in(uf_stand_ins *stand_ins, const uf_step *step, const uf_event *write,
                 uf_range piece, void *bytes, uf_error *error);

#endif
