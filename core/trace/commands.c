// The content of a commands frame: a record for each command.
#include "core/trace/records.h"

static void code_ranges(uf_codec *codec, uf_command *command)
{
    static const struct {
        uint32_t least, most;
    } allowed[] = {
        [UF_COMMAND_DISPATCH] = {0, UF_MAX_BINDINGS},
        [UF_COMMAND_COPY] = {2, 2},
        [UF_COMMAND_FILL] = {1, 1},
        [UF_COMMAND_BARRIER] = {0, UF_MAX_ENTRIES},
        [UF_COMMAND_OTHER] = {0, UF_MAX_ENTRIES},
    };
    command->range_count = uf_code_count(codec, command->range_count, allowed[command->kind].most,
                                         "ranges of such a command");
    uf_codec_require(codec, command->range_count >= allowed[command->kind].least,
                     "a copy or a fill lacks a range");
    uf_range *ranges = uf_code_array(codec, command->ranges, command->range_count, sizeof *ranges);
    for (uint32_t i = 0; i < command->range_count; i++)
        UF_CODE_ENTRY(codec, uf_range, ranges, i, uf_code_range);
    command->ranges = ranges;
}

static void code_address(uf_codec *codec, uf_address *address)
{
    address->word = uf_code_u32(codec, address->word);
    address->binding = uf_code_u32(codec, address->binding);
    address->distance = uf_code_u32(codec, address->distance);
}

static void code_addresses(uf_codec *codec, uf_command *command)
{
    if (!uf_code_optional(codec, command->address_count || command->launch.block[0]))
        return;
    command->address_count =
        uf_code_count(codec, command->address_count, UF_MAX_ADDRESSES, "addresses");
    uf_address *list =
        uf_code_array(codec, command->addresses, command->address_count, sizeof *list);
    for (uint32_t i = 0; i < command->address_count; i++) {
        UF_CODE_ENTRY(codec, uf_address, list, i, code_address);
        uf_codec_require(
            codec, list[i].word < command->push_size / 8 && list[i].binding < command->range_count,
            "an address lies outside the push constants or names no binding");
    }
    command->addresses = list;
}

static void code_launch(uf_codec *codec, uf_launch_config *launch)
{
    if (!uf_code_optional(codec, launch->block[0] != 0))
        return;
    for (size_t d = 0; d < UF_COUNT(launch->block); d++)
        launch->block[d] = uf_code_u32(codec, launch->block[d]);
    launch->shared_bytes = uf_code_u32(codec, launch->shared_bytes);
    launch->flags = uf_code_u32(codec, launch->flags);
}

static void code_command(uf_codec *codec, uf_command *command)
{
    code_ranges(codec, command);
    if (command->kind == UF_COMMAND_DISPATCH) {
        command->pipeline = uf_code_u32(codec, command->pipeline);
        uf_codec_require(codec, command->pipeline != 0, "a dispatch names no pipeline");
        for (size_t d = 0; d < UF_COUNT(command->groups); d++)
            command->groups[d] = uf_code_u32(codec, command->groups[d]);
        command->push_size =
            uf_code_count(codec, command->push_size, UF_MAX_PUSH, "bytes of push constants");
        command->push = uf_code_bytes(codec, command->push, command->push_size);
        code_addresses(codec, command);
        code_launch(codec, &command->launch);
    } else if (command->kind == UF_COMMAND_FILL) {
        command->fill = uf_code_u32(codec, command->fill);
    } else if (command->kind == UF_COMMAND_BARRIER) {
        command->barrier.source_stages = uf_code_u32(codec, command->barrier.source_stages);
        command->barrier.target_stages = uf_code_u32(codec, command->barrier.target_stages);
        command->barrier.source_access = uf_code_u32(codec, command->barrier.source_access);
        command->barrier.target_access = uf_code_u32(codec, command->barrier.target_access);
    }
}

void uf_encode_commands(uf_codec *codec, const uf_command *commands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uf_command command = commands[i];
        size_t mark = uf_record_begin(codec, UF_RECORD_COMMAND + command.kind);
        code_command(codec, &command);
        uf_record_end(codec, mark);
    }
}

static bool is_command_record(uint64_t type)
{
    return type >= UF_RECORD_COMMAND && type <= UF_RECORD_COMMAND + UF_COMMAND_OTHER;
}

uf_command *uf_decode_commands(uf_codec *codec, int32_t *count)
{
    uf_codec ahead = *codec;
    uint64_t type;
    size_t total = 0;
    while (uf_record_next(&ahead, &type))
        total += is_command_record(type);
    *count = 0;
    if (total > UF_MAX_STEP_COMMANDS) {
        uf_codec_fail(codec, "the limit on commands in a step is %d, and it has %zu",
                      UF_MAX_STEP_COMMANDS, total);
        return NULL;
    }
    uf_command *commands = uf_code_array(codec, NULL, total, sizeof *commands);
    while (uf_record_next(codec, &type)) {
        if (is_command_record(type)) {
            commands[*count].kind = (uf_command_kind)(type - UF_RECORD_COMMAND);
            code_command(codec, &commands[(*count)++]);
        } else {
            uf_record_skip(codec, type);
        }
    }
    return commands;
}
