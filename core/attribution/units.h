// Attribution's view of a command stream: dispatches that write tensors, with what they read.
#ifndef UF_UNITS_H
#define UF_UNITS_H

#include "core/backends/kernels.h"
#include "core/trace/reader.h"

enum { UF_NO_UNIT = -1, UF_MAX_EVIDENCE = 48 };

typedef struct uf_evidence {
    uf_range range;
    bool reads, writes;
    bool open;     // runs to the end of its buffer, so its length says nothing
    bool optional; // inherited through scratch, or likely a dummy: it need not be explained
} uf_evidence;

// A dispatch that writes a tensor, with the dispatches before it that filled scratch for it.
typedef struct uf_unit {
    int32_t command;
    int32_t named_by; // the command whose pipeline says what is computed
    const uf_kernel *kernel;
    const uf_evidence *evidence;
    int32_t evidence_count;
    uint64_t alignment;
    int32_t twin;   // the latest unit before it with the very same dispatch, or UF_NO_UNIT
    int32_t fed_by; // a unit that left it partial results in scratch, or UF_NO_UNIT
    bool uses_scratch;
} uf_unit;

typedef struct uf_units {
    uf_unit *units;
    int32_t count;
    // Per command of the step: the unit that it is, or prepares scratch for; else UF_NO_UNIT.
    int32_t *unit_of;
} uf_units;

// `dispatches` are ascending indices into the step's commands.
uf_units uf_gather_units(uf_arena *arena, const uf_catalog *catalog, const uf_step *step,
                         const int32_t *dispatches, int32_t count);

#endif
