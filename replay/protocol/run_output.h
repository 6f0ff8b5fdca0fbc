// What a diff knows of something that a run read back, from a recording or from a replay.
#ifndef UF_PROTOCOL_RUN_OUTPUT_H
#define UF_PROTOCOL_RUN_OUTPUT_H

#include "replay/protocol/sketch.h"

// Has no pointers, so that a worker can write it to a file.
typedef struct uf_output {
    char name[64];
    uf_type_id type;
    uint64_t size;
    uint64_t vocabulary; // the length of a row, if the rows are logits; or 0
    bool routed;         // its graph picks experts
    uf_sketch sketch;    // has the graph's number and the hash
    uint64_t sketched;   // how many values went into it
    uint32_t top_count;  // from a replay, 0 unless they are logits
    uf_top_entry top[UF_MAX_TOP];
} uf_output;

// False for the scheduler's reads of which experts were picked.
bool uf_is_output(const uf_event *read);
// The output of a READ of the step, so far without values.
uf_output uf_output_of(const uf_step *step, const uf_event *read);
void uf_output_set_bytes(uf_output *output, const void *bytes);
// Takes what a RESULT event kept.
void uf_output_set_result(uf_output *output, const uf_event *result);

#endif
