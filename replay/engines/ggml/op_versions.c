#include "replay/engines/ggml/op_versions.h"

#include "core/base/text.h"

#include <ctype.h>
#include <string.h>

// A feature that a later release added to an op. An earlier build would ignore it, compute
// something else and be blamed for it.
typedef struct op_feature {
    const char *what;
    const char *marker_function; // a function that came with it, or soon after
    const char *since; // if it came before that function: the first version that is sure to have it
} op_feature;

static bool is(const uf_tensor *node, const char *op)
{
    return strcmp(node->op_name, op) == 0;
}

static op_feature feature_used_by(const uf_tensor *node)
{
    enum { INTERLEAVED = 40, BICUBIC = 2, MODE = 0xff, ANTIALIAS = 1 << 9 };
    const int32_t *p = node->params;
    if (is(node, "ROPE") && p[15] > 0)
        return (op_feature){"a first rotated dimension", "ggml_rope_set_offset", NULL};
    if (is(node, "ROPE") && p[2] >= INTERLEAVED)
        return (op_feature){"interleaved sections", "ggml_cumsum", "0.9.5"};
    if (is(node, "PAD") && p[8])
        return (op_feature){"circular padding", "ggml_pad_circular", NULL};
    if (is(node, "PAD") && (p[0] || p[2] || p[4] || p[6]))
        return (op_feature){"padding in front", "ggml_pad_ext", NULL};
    if (is(node, "UPSCALE") && (p[0] & ANTIALIAS))
        return (op_feature){"antialiasing", "ggml_pad_circular", "0.9.5"};
    if (is(node, "UPSCALE") && (p[0] & MODE) == BICUBIC)
        return (op_feature){"bicubic interpolation", "ggml_cumsum", "0.9.5"};
    if (is(node, "TIMESTEP_EMBEDDING") && node->ne[0] % 2)
        return (op_feature){"rows of odd length", "ggml_cumsum", "0.9.4"};
    if (is(node, "SSM_SCAN") && p[0] > 1)
        return (op_feature){"several snapshots", "ggml_rope_set_offset", "0.20.0"};
    if (is(node, "FLASH_ATTN_EXT") && node->src[5] != UF_NO_TENSOR)
        return (op_feature){"a list of cache rows", "ggml_flash_attn_ext_rows", NULL};
    if (is(node, "DSV4_HC_PRE") && p[1])
        return (op_feature){"a gate", "ggml_dsv4_hc_pre_gated", NULL};
    if (is(node, "DSV4_HC_POST") && node->src[3] == UF_NO_TENSOR)
        return (op_feature){"no mixing matrix", "ggml_dsv4_hc_pre_gated", NULL};
    return (op_feature){0};
}

static bool has(const uf_ggml_build *build, const char *function)
{
    return uf_library_function(build->library, function) != NULL;
}

// False also where one of them is no version: Ollama's ggml has none.
static bool is_at_least(const char *version, const char *other)
{
    return isdigit((unsigned char)*version) && isdigit((unsigned char)*other) &&
           !uf_version_before(version, other);
}

static bool check_supported(const uf_ggml_build *build, const uf_tensor *node,
                            const uf_build *recorded, uf_error *error)
{
    if (uf_starts_with(node->op_name, "MAP_CUSTOM") || is(node, "CUSTOM"))
        return uf_fail(error, UF_CANNOT_RUN, "%s '%s' calls a function of the recorded program",
                       node->op_name, node->name);
    // A version is only a lower bound, so a build is trusted with whatever its own version made.
    op_feature used = feature_used_by(node);
    return !used.what || has(build, used.marker_function) ||
           (used.since && is_at_least(build->version, used.since)) ||
           (used.since && recorded && is_at_least(build->version, recorded->version)) ||
           uf_fail(error, UF_CANNOT_RUN, "ggml %s has no %s with %s, which '%s' needs",
                   build->version, node->op_name, used.what, node->name);
}

// Asks the constructor. Older ones ignore the last argument; the smallest shapes suit them all.
static bool counts_snapshots_in_params(const uf_ggml_build *build)
{
    typedef gg_tensor *constructor(gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *,
                                   gg_tensor *, gg_tensor *, int64_t);
    constructor *make = (constructor *)uf_library_function(build->library, "ggml_gated_delta_net");
    if (!make)
        return false;
    gg_context *context = build->init((gg_context_setup){.size = 1 << 14, .no_alloc = true});
    int f32 = uf_ggml_type_number(build, uf_type_of(UF_TYPE_F32));
    gg_tensor *one = build->new_tensor_1d(context, f32, 1);
    bool counted = make(context, one, one, one, one, one, one, 1)->params[0] == 1;
    build->free(context);
    return counted;
}

static void reshape(gg_tensor *tensor, const int64_t ne[UF_MAX_DIMS])
{
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        tensor->ne[d] = ne[d];
        tensor->nb[d] = d ? tensor->nb[d - 1] * (size_t)ne[d - 1] : sizeof(float);
    }
}

// The delta net has had three forms under one name. With one snapshot they differ only in the
// state's shape and a parameter.
static bool convert_delta_net(const uf_ggml_build *build, const uf_graph *graph,
                              const uf_tensor *node, gg_tensor *out, uf_error *error)
{
    const uf_tensor *v = uf_source(graph, node, 2), *state = uf_source(graph, node, 5);
    if (!v || !state || uf_elements(v) == 0)
        return true;
    int64_t size = v->ne[0], heads = v->ne[1], sequences = v->ne[3];
    int64_t snapshots = (node->ne[1] - v->ne[2] * sequences) / (size * sequences);
    bool in_params = counts_snapshots_in_params(build);
    bool in_state = !in_params && is_at_least(build->version, "0.12.0");
    if (in_params ? node->params[0] > 0
                  : node->params[0] == 0 &&
                        (in_state ? state->ne[0] == size * size * heads && state->ne[1] == snapshots
                                  : snapshots == 1))
        return true;
    if (snapshots != 1 || uf_does_work(state))
        return uf_fail(error, UF_CANNOT_RUN,
                       "ggml %s keeps the state of GATED_DELTA_NET '%s' in another form",
                       build->version, node->name);
    out->params[0] = in_params;
    reshape(out->src[5], in_params ? (int64_t[]){size, size, heads, sequences}
                                   : (int64_t[]){size * size * heads, 1, sequences, 1});
    return true;
}

// The amounts were once implied by the shapes.
static void convert_pad(const uf_tensor *node, const uf_tensor *source, gg_tensor *out)
{
    for (int d = 0; source && d < UF_MAX_DIMS; d++)
        if (out->params[2 * d] == 0 && out->params[2 * d + 1] == 0)
            out->params[2 * d + 1] = (int32_t)(node->ne[d] - source->ne[d]);
}

// Earlier builds know two precisions of the accumulator: the default, and F32.
static void convert_precision(const uf_ggml_build *build, int32_t *precision)
{
    enum { DEFAULT = 0, F32 = 10, F16 = 20 };
    if (*precision > F32 && !has(build, "ggml_prec_set_acc"))
        *precision = *precision < F16 ? F32 : DEFAULT;
}

bool uf_ggml_translate(const uf_ggml_build *build, const uf_build *recorded, const uf_graph *graph,
                       const uf_tensor *node, gg_tensor *out, uf_error *error)
{
    if (!check_supported(build, node, recorded, error))
        return false;
    if (node->op == UF_OP_GATED_DELTA_NET)
        return convert_delta_net(build, graph, node, out, error);
    if (node->op == UF_OP_SSM_SCAN && out->params[0] == 0)
        out->params[0] = 1;
    else if (node->op == UF_OP_SET_ROWS && !out->src[2])
        out->src[2] = out->root;
    else if (is(node, "PAD"))
        convert_pad(node, uf_source(graph, node, 0), out);
    else if (node->op == UF_OP_MUL_MAT || node->op == UF_OP_MUL_MAT_ID)
        convert_precision(build, &out->params[0]);
    else if (node->op == UF_OP_FLASH_ATTN_EXT)
        convert_precision(build, &out->params[3]);
    return true;
}
