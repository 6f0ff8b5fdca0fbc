// The records that declare things, and the fields that several records share.
#include "core/trace/records.h"

void uf_code_blob(uf_codec *codec, uf_blob *blob)
{
    blob->at = uf_code_size(codec, blob->at);
    blob->size =
        blob->at ? uf_code_bounded(codec, blob->size, UF_MAX_FRAME, "bytes in a frame") : 0;
}

void uf_code_range(uf_codec *codec, uf_range *range)
{
    range->buffer = uf_code_u32(codec, range->buffer);
    range->offset = uf_code_size(codec, range->offset);
    range->size = uf_code_size(codec, range->size);
}

void uf_code_type(uf_codec *codec, uf_type *type)
{
    const char *name = uf_code_text(codec, type->name, UF_MAX_NAME);
    uint32_t block = uf_code_bounded(codec, type->block, UINT16_MAX, "elements in a block");
    uint32_t size = uf_code_bounded(codec, type->size, UINT16_MAX, "bytes in a block");
    uf_codec_require(codec, block && size, "a type has an empty block");
    if (!codec->writing)
        *type = uf_type_find(name, block, size);
}

static uint32_t code_id(uf_codec *codec, uint32_t id)
{
    id = uf_code_u32(codec, id);
    uf_codec_require(codec, id != 0, "something is declared with id 0");
    return id;
}

static void code_word(uf_codec *codec, const char **word)
{
    *word = uf_code_text(codec, *word, UF_MAX_TEXT);
}

static const char *const *code_words(uf_codec *codec, const char *const *words, uint32_t *count,
                                     uint32_t limit, const char *what)
{
    *count = uf_code_count(codec, *count, limit, what);
    const char **array = uf_code_array(codec, words, *count + 1, sizeof *words);
    for (uint32_t i = 0; i < *count; i++)
        UF_CODE_ENTRY(codec, const char *, array, i, code_word);
    return array;
}

void uf_code_header(uf_codec *codec, uf_header *header, uint32_t *version)
{
    *version = uf_code_u32(codec, UF_FORMAT_VERSION);
    uint32_t lowest_reader = uf_code_u32(codec, UF_LOWEST_READER);
    header->writer = uf_code_text(codec, header->writer, UF_MAX_NAME);
    if (lowest_reader > UF_FORMAT_VERSION)
        uf_codec_fail(codec,
                      "it needs a newer unfuse: %.40s wrote it for format %u, and this is %d",
                      header->writer, lowest_reader, UF_FORMAT_VERSION);
    header->data = uf_code_bounded(codec, header->data, UF_DATA_NONE, "the data mode");
    header->shaders = uf_code_bool(codec, header->shaders);
    header->argc = UF_MIN(header->argc, (uint32_t)UF_MAX_WORDS);
    header->argv = code_words(codec, header->argv, &header->argc, UF_MAX_WORDS, "arguments");
    header->switches =
        code_words(codec, header->switches, &header->switch_count, UF_MAX_ENTRIES, "switches");
    header->parent = uf_code_text(codec, header->parent, UF_MAX_TEXT);
}

void uf_code_build(uf_codec *codec, uf_build *build)
{
    build->name = uf_code_text(codec, build->name, UF_MAX_NAME);
    build->version = uf_code_text(codec, build->version, UF_MAX_NAME);
    build->commit = uf_code_text(codec, build->commit, UF_MAX_NAME);
    build->library = uf_code_text(codec, build->library, UF_MAX_TEXT);
}

static void code_features(uf_codec *codec, uf_feature_block *block)
{
    block->structure_type = uf_code_u32(codec, block->structure_type);
    block->count = uf_code_count(codec, block->count, UF_MAX_ENTRIES, "features in a structure");
    block->values = uf_code_words(codec, block->values, block->count);
}

void uf_code_device(uf_codec *codec, uf_device *device)
{
    device->id = code_id(codec, device->id);
    device->name = uf_code_text(codec, device->name, UF_MAX_NAME);
    device->driver = uf_code_text(codec, device->driver, UF_MAX_NAME);
    device->api_version = uf_code_u32(codec, device->api_version);
    device->vendor_id = uf_code_u32(codec, device->vendor_id);
    device->device_id = uf_code_u32(codec, device->device_id);
    device->subgroup_size = uf_code_u32(codec, device->subgroup_size);
    device->offset_alignment = uf_code_size(codec, device->offset_alignment);
    device->max_binding_size = uf_code_uint(codec, device->max_binding_size);
    device->extensions = code_words(codec, device->extensions, &device->extension_count,
                                    UF_MAX_ENTRIES, "extensions");
    device->feature_count =
        uf_code_count(codec, device->feature_count, UF_MAX_ENTRIES, "feature structures");
    uf_feature_block *blocks =
        uf_code_array(codec, device->features, device->feature_count, sizeof *blocks);
    for (uint32_t i = 0; i < device->feature_count; i++)
        UF_CODE_ENTRY(codec, uf_feature_block, blocks, i, code_features);
    device->features = blocks;
    if (uf_code_optional(codec, device->max_push_size != 0))
        device->max_push_size = uf_code_u32(codec, device->max_push_size);
}

void uf_code_backend(uf_codec *codec, uf_backend *backend)
{
    backend->id = code_id(codec, backend->id);
    backend->name = uf_code_text(codec, backend->name, UF_MAX_NAME);
    backend->registry = uf_code_text(codec, backend->registry, UF_MAX_NAME);
    backend->description = uf_code_text(codec, backend->description, UF_MAX_NAME);
    backend->host = uf_code_bool(codec, backend->host);
    backend->observed = uf_code_bool(codec, backend->observed);
}

void uf_code_buffer(uf_codec *codec, uf_buffer *buffer)
{
    buffer->id = code_id(codec, buffer->id);
    buffer->size = uf_code_size(codec, buffer->size);
    buffer->alignment = uf_code_size(codec, buffer->alignment);
    buffer->type = uf_code_text(codec, buffer->type, UF_MAX_NAME);
    buffer->device_name = uf_code_text(codec, buffer->device_name, UF_MAX_NAME);
    buffer->device = uf_code_u32(codec, buffer->device);
    buffer->host = uf_code_bool(codec, buffer->host);
    buffer->scratch = uf_code_bool(codec, buffer->scratch);
    buffer->usage = uf_code_bounded(codec, buffer->usage, UF_USAGE_COMPUTE, "a buffer's usage");
}

void uf_code_model(uf_codec *codec, uf_model *model)
{
    model->id = code_id(codec, model->id);
    model->path = uf_code_path(codec, model->path);
    model->size = uf_code_size(codec, model->size);
}

static void code_constant(uf_codec *codec, uf_constant *constant)
{
    constant->id = uf_code_u32(codec, constant->id);
    constant->value = uf_code_u32(codec, constant->value);
}

static void code_settings(uf_codec *codec, uf_pipeline_settings *settings, bool more_follows)
{
    bool any = settings->flags || settings->storage_robustness || settings->uniform_robustness;
    if (!uf_code_optional(codec, any || more_follows))
        return;
    settings->flags = uf_code_uint(codec, settings->flags);
    settings->storage_robustness = uf_code_u32(codec, settings->storage_robustness);
    settings->uniform_robustness = uf_code_u32(codec, settings->uniform_robustness);
}

static void code_parameter(uf_codec *codec, uf_parameter *parameter)
{
    parameter->offset = uf_code_bounded(codec, parameter->offset, UINT16_MAX, "parameter offsets");
    parameter->size = uf_code_bounded(codec, parameter->size, UINT16_MAX, "bytes of a parameter");
    parameter->kind =
        uf_code_bounded(codec, parameter->kind, UF_PARAMETER_STRUCT, "the kind of a parameter");
}

static void code_parameters(uf_codec *codec, uf_pipeline *pipeline)
{
    if (!uf_code_optional(codec, pipeline->parameter_count != 0))
        return;
    pipeline->parameter_count =
        uf_code_count(codec, pipeline->parameter_count, UF_MAX_ENTRIES, "parameters");
    uf_parameter *list =
        uf_code_array(codec, pipeline->parameters, pipeline->parameter_count, sizeof *list);
    for (uint32_t i = 0; i < pipeline->parameter_count; i++)
        UF_CODE_ENTRY(codec, uf_parameter, list, i, code_parameter);
    pipeline->parameters = list;
}

void uf_code_pipeline(uf_codec *codec, uf_pipeline *pipeline)
{
    pipeline->id = code_id(codec, pipeline->id);
    pipeline->device = uf_code_u32(codec, pipeline->device);
    pipeline->name = uf_code_text(codec, pipeline->name, UF_MAX_NAME);
    pipeline->entry = uf_code_text(codec, pipeline->entry, UF_MAX_NAME);
    pipeline->code_hash = uf_code_fixed(codec, pipeline->code_hash, 8);
    uf_code_blob(codec, &pipeline->code);
    pipeline->constant_count =
        uf_code_count(codec, pipeline->constant_count, UF_MAX_ENTRIES, "constants");
    uf_constant *constants =
        uf_code_array(codec, pipeline->constants, pipeline->constant_count, sizeof *constants);
    for (uint32_t i = 0; i < pipeline->constant_count; i++)
        UF_CODE_ENTRY(codec, uf_constant, constants, i, code_constant);
    pipeline->constants = constants;
    pipeline->readable = uf_code_u32(codec, pipeline->readable);
    pipeline->writable = uf_code_u32(codec, pipeline->writable);
    pipeline->subgroup_size = uf_code_u32(codec, pipeline->subgroup_size);
    pipeline->full_subgroups = uf_code_bool(codec, pipeline->full_subgroups);
    pipeline->uses_addresses = uf_code_bool(codec, pipeline->uses_addresses);
    code_settings(codec, &pipeline->settings, pipeline->parameter_count != 0);
    code_parameters(codec, pipeline);
}
