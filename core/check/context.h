// What each check is given for one step, and how it answers.
#ifndef UF_INQUIRY_H
#define UF_INQUIRY_H

#include "core/memory/in_flight.h"
#include "core/report/report.h"

// The checks, a file each. Where faults involve the same action, the earlier check has the cause.
#define UF_CHECKS(X)                                                                               \
    X(reorder)                                                                                     \
    X(out_of_bounds)                                                                               \
    X(double_run) X(fusion_overlap) X(stale_read) X(missing_barrier) X(host_race) X(confidence)

// The actions of this step that a finding is about; either may be UF_NO_INDEX.
typedef struct uf_blame {
    int32_t culprit, victim;
} uf_blame;

typedef struct uf_check_context {
    const uf_memory *memory;
    const uf_graph *graph;
    const uf_step *step; // with its own number and data; the model may be that of an equal step
    uf_trace *trace;     // that holds the step's blobs, or NULL
    const uf_race *races;
    size_t race_count;
    int32_t *idle;    // from uf_follow_zeros
    bool first_sight; // no earlier step had this model
    bool doubted;     // a breach was put to uf_breach_holds, so other data could make it a fault
    int64_t budget;
    uf_report found; // its arena also serves for the words of a finding
    uf_blame *blames;
    uf_report *notes;
    struct uf_topic {
        uint64_t key;
        bool value;
    } * *topics; // of the notes made so far
} uf_check_context;

#define X(name) void uf_check_##name(uf_check_context *inquiry);
UF_CHECKS(X)
#undef X

// Whether a check may still add findings for this step.
bool uf_has_room(uf_check_context *inquiry);
// Adds a finding that names the nodes and the kernel of the culprit.
uf_finding *uf_accuse(uf_check_context *inquiry, uf_kind kind, uf_blame blame, uf_range bytes,
                      const char *format, ...) UF_PRINTF(5, 6);
void uf_name_action(uf_check_context *inquiry, uf_finding *finding, int32_t action);
// Names a tensor, keeping the nodes in ascending order.
void uf_name_tensor(uf_check_context *inquiry, uf_finding *finding, int32_t tensor);
// Sets the next command to "unfuse VERB TRACE OPTIONS".
void uf_advise(uf_check_context *inquiry, uf_finding *finding, const char *verb,
               const char *options);
// Advises a look at the graph's nodes beside its commands.
void uf_advise_dump(uf_check_context *inquiry, uf_finding *finding);

// Makes a note, unless one on the same topic and subject has been made for this trace.
void uf_remark(uf_check_context *inquiry, const char *topic, const char *subject,
               const char *format, ...) UF_PRINTF(4, 5);
// Whether the two accesses of a breach are sure to meet, and where. Notes it if they only may.
bool uf_breach_holds(uf_check_context *inquiry, const uf_breach *breach, uf_kind kind,
                     uf_common_bytes *bytes);

// Words. They last as long as the inquiry.
const char *uf_say(uf_check_context *inquiry, const char *format, ...) UF_PRINTF(2, 3);
// "'y'", or "node 3" if it has no name.
const char *uf_say_tensor(uf_check_context *inquiry, const uf_graph *graph, int32_t tensor);
// "fused MUL_MAT+ADD 'y' (nodes 0 to 1)", "the upload of 'x'".
const char *uf_say_action(uf_check_context *inquiry, const uf_memory *memory, int32_t action);
// " in kernel mul_f32", or "" for an action that has none.
const char *uf_say_kernel(uf_check_context *inquiry, const uf_memory *memory, int32_t action);
// "bytes 0 to 1023", "512 of bytes 0 to 1023".
const char *uf_say_bytes(uf_check_context *inquiry, uf_common_bytes bytes);
// "buffer 3 (Vulkan0)".
const char *uf_say_buffer(uf_check_context *inquiry, uint32_t buffer);
// "'x' is f32 [256, 1, 1, 1] at bytes 0 to 1023 of buffer 3 (Vulkan0)".
const char *uf_say_layout(uf_check_context *inquiry, const uf_graph *graph, int32_t tensor);
// "ADD 'y' (node 1) in kernel add_f32 writes", with the graph if that is an earlier one.
const char *uf_say_party(uf_check_context *inquiry, const uf_party *party);
// The name of a dispatch's pipeline, or "".
const char *uf_kernel_name(const uf_memory *memory, int32_t command);

// Starts the finding for a race and names both sides; or notes a possible one, and returns NULL.
uf_finding *uf_accuse_race(uf_check_context *inquiry, uf_kind kind, const uf_race *race,
                           const char *lacking);

#endif
