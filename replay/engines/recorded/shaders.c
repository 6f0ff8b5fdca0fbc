#include "replay/engines/recorded/shaders.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/spirv.h"
#include "kernels/swaps.h"

#include <string.h>

typedef struct shader_state {
    bool checked;
    uint32_t id, pushed_addresses;
} shader_state;

struct uf_shaders {
    uf_gpu *gpu;
    uf_trace *trace;
    uf_report *report;
    shader_state *states; // in the order of the catalog's pipelines
    struct {
        uint64_t key; // the hash of SPIR-V that has passed
        bool value;
    } * validated;
};

uf_shaders *uf_shaders_open(uf_gpu *gpu, const uf_engine_setup *setup)
{
    uf_shaders *shaders = uf_alloc(1, sizeof *shaders);
    *shaders = (uf_shaders){.gpu = gpu, .trace = setup->trace, .report = setup->report};
    shaders->states =
        uf_alloc(uf_trace_catalog(setup->trace)->pipeline_count, sizeof(shader_state));
    return shaders;
}

void uf_shaders_close(uf_shaders *shaders)
{
    if (!shaders)
        return;
    hmfree(shaders->validated);
    free(shaders->states);
    free(shaders);
}

static shader_state *state_of(uf_shaders *shaders, const uf_pipeline *pipeline)
{
    return &shaders->states[pipeline - uf_trace_catalog(shaders->trace)->pipelines];
}

// Release it with free().
static uint32_t *read_code(uf_shaders *shaders, const uf_pipeline *pipeline, uf_error *error)
{
    uint32_t *code = uf_alloc(pipeline->code.size, 1);
    if (uf_trace_read_blob(shaders->trace, pipeline->code, code, error))
        return code;
    free(code);
    return NULL;
}

static bool validate(uf_shaders *shaders, const uf_pipeline *pipeline, uf_error *error)
{
    uint32_t *code = read_code(shaders, pipeline, error);
    if (!code)
        return false;
    uint64_t hash = uf_hash(code, pipeline->code.size);
    uf_error reason;
    uf_validity validity = hmgeti(shaders->validated, hash) >= 0
                               ? UF_VALID
                               : uf_validate_spirv(code, pipeline->code.size, &reason);
    uf_spirv_access access;
    uf_spirv_scan(code, pipeline->code.size, &access);
    free(code);
    if (access.other_addresses)
        return uf_fail(error, UF_CANNOT_RUN,
                       "kernel %s uses buffer device addresses that are not among its push "
                       "constants, and they differ from run to run",
                       pipeline->name);
    state_of(shaders, pipeline)->pushed_addresses = access.pushed_addresses;
    if (validity == UF_INVALID)
        return uf_fail(error, UF_CANNOT_RUN, "kernel %s is invalid SPIR-V: %s", pipeline->name,
                       reason.message);
    if (validity == UF_UNCHECKED && shaders->report)
        uf_report_note(shaders->report, "some recorded shaders run unvalidated: %s",
                       reason.message);
    hmput(shaders->validated, hash, true);
    return true;
}

static bool check_pipeline(uf_shaders *shaders, const uf_pipeline *pipeline, uf_error *error)
{
    shader_state *state = state_of(shaders, pipeline);
    if (state->checked)
        return true;
    const uf_gpu_info *info = uf_gpu_describe(shaders->gpu);
    uint32_t size = pipeline->subgroup_size;
    if (!pipeline->code.at)
        return uf_fail(error, UF_CANNOT_RUN, "the trace lacks the shader of %s", pipeline->name);
    if (size && (size < info->min_subgroup_size || size > info->max_subgroup_size))
        return uf_fail(error, UF_CANNOT_RUN, "kernel %s needs subgroups of size %u, which %s lacks",
                       pipeline->name, size, info->name);
    state->checked = validate(shaders, pipeline, error);
    return state->checked;
}

// Whether the trace names a buffer for every pushed address that is not null.
static bool can_relocate(const uf_command *dispatch, uint32_t words)
{
    for (uint32_t i = 0; i < dispatch->address_count; i++)
        words &= ~(1U << dispatch->addresses[i].word);
    for (size_t word = 0; word < dispatch->push_size / 8; word++)
        if (memcmp(dispatch->push + word * 8, &(uint64_t){0}, 8) == 0)
            words &= ~(1U << word);
    return words == 0;
}

bool uf_shaders_check(uf_shaders *shaders, const uf_pipeline *pipeline, const uf_command *dispatch,
                      uf_error *error)
{
    return check_pipeline(shaders, pipeline, error) &&
           (can_relocate(dispatch, state_of(shaders, pipeline)->pushed_addresses) ||
            uf_fail(error, UF_CANNOT_RUN,
                    "kernel %s uses buffer device addresses, and the trace does not say which "
                    "buffers they point into",
                    pipeline->name));
}

uint32_t uf_shaders_get(uf_shaders *shaders, const uf_pipeline *pipeline, uf_error *error)
{
    shader_state *state = state_of(shaders, pipeline);
    if (state->id || !check_pipeline(shaders, pipeline, error))
        return state->id;
    uint32_t *code = read_code(shaders, pipeline, error);
    uf_shader shader = {.name = pipeline->name,
                        .entry = *pipeline->entry ? pipeline->entry : NULL,
                        .code = code,
                        .code_size = pipeline->code.size,
                        .constants = pipeline->constants,
                        .constant_count = pipeline->constant_count,
                        .subgroup_size = pipeline->subgroup_size,
                        .full_subgroups = pipeline->full_subgroups,
                        .settings = pipeline->settings};
    state->id = code ? uf_gpu_pipeline(shaders->gpu, &shader, error) : 0;
    free(code);
    return state->id;
}
