// The recorded engine on a small trace that is written here, and on damaged copies of it.
#include "core/trace/spirv.h"
#include "core/trace/writer.h"
#include "kernels/swaps.h"
#include "replay/engines/common/engine.h"
#include "replay/engines/gpu/gpu.h"
#include "tests/support/scratch.h"

#include <string.h>

// y = SQR(SQR(x)) in one fused dispatch, then z = SQR(y) in a second.
enum { SQUARE, Y, Z, X, TENSORS, VALUES = 64, BYTES = 256 };

typedef struct recording {
    uf_header header;
    uf_device device;
    uf_pipeline pipeline;
    const uint32_t *code;
    size_t code_size;
    uf_range bindings[2][2];
    bool unfinished;
    const uint64_t *push; // one word for each dispatch, in place of its count
    const uf_address *address;
} recording;

static struct {
    uf_arena arena;
    uf_error error;
    uf_trace *trace;
    uf_step step;
    uf_engine *engine;
    uf_report report;
} test;

#define OK(call) assert_ok(call, &test.error)

static uf_range place(int tensor)
{
    return (uf_range){1, (uint64_t)tensor * BYTES, BYTES};
}

static uf_swap compile(const char *source)
{
    scratch_write("k.comp", source, strlen(source));
    uf_swap *compiled =
        uf_load_swaps(&test.arena, (const char *[]){"k=k.comp", NULL}, NULL, &test.error);
    OK(compiled);
    return *compiled;
}

static recording healthy(void)
{
    static const char source[] = "#version 450\n"
                                 "layout(local_size_x = 64) in;\n"
                                 "layout(binding = 0) readonly buffer A { float a[]; };\n"
                                 "layout(binding = 1) writeonly buffer D { float d[]; };\n"
                                 "layout(push_constant) uniform P { uint times; };\n"
                                 "void main() {\n"
                                 "    float v = a[gl_LocalInvocationID.x];\n"
                                 "    for (uint i = 0; i < times; i++) v *= v;\n"
                                 "    d[gl_LocalInvocationID.x] = v;\n"
                                 "}\n";
    static uf_swap compiled;
    compiled = compiled.code ? compiled : compile(source);
    return (recording){
        .header = {.writer = "test", .shaders = true, .parent = ""},
        .device = {.id = 1,
                   .name = "test",
                   .driver = "",
                   .api_version = 1 << 22 | 2 << 12, // 1.2
                   .offset_alignment = BYTES},
        .pipeline = {1, 1, "squares", "main", .readable = 1, .writable = 2},
        .code = compiled.code,
        .code_size = compiled.code_size,
        .bindings = {{place(X), place(Y)}, {place(Y), place(Z)}},
    };
}

static void write_step(uf_writer *writer, const recording *r)
{
    static const int32_t sources[] = {X, SQUARE, Y, UF_NO_TENSOR};
    static const uint32_t times[] = {2, 1};
    uf_tensor tensors[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        tensors[i] = uf_tensor_make(i == X ? UF_OP_NONE : UF_OP_SQR, UF_TYPE_F32, VALUES, 1, 1, 1);
        tensors[i].src[0] = sources[i];
        tensors[i].uses = i != Z;
        tensors[i].buffer = 1;
        tensors[i].offset = place(i).offset;
    }
    uf_command commands[3] = {[1] = uf_full_barrier()};
    for (size_t i = 0; i < 2; i++)
        commands[2 * i] = (uf_command){UF_COMMAND_DISPATCH,        r->bindings[i], 2, 1, {1, 1, 1},
                                       (const uint8_t *)&times[i], .push_size = 4};
    for (size_t i = 0; r->push && i < 3; i += 2) {
        commands[i].push = (const uint8_t *)r->push;
        commands[i].push_size = sizeof *r->push;
        commands[i].addresses = r->address;
        commands[i].address_count = r->address != NULL;
    }
    uf_event events[] = {
        {.kind = UF_EVENT_ALLOC, .range.buffer = 1},
        {.kind = UF_EVENT_BEGIN, .in_graph = true},
        {.kind = UF_EVENT_SPLIT, .in_graph = true, .backend = 1, .count = X},
        {.kind = UF_EVENT_SUBMIT, .in_graph = true, .queue = 1, .serial = 1, .count = 3},
        {.kind = UF_EVENT_SPLIT_END, .backend = 1},
        {.kind = UF_EVENT_END},
    };
    uf_step step = {.graph = &(uf_graph){tensors, TENSORS, X, (int32_t[]){0, 1, 2}, 0},
                    .events = events,
                    .event_count = r->unfinished ? 3 : UF_COUNT(events),
                    .commands = commands,
                    .command_count = 3};
    OK(uf_write_step(writer, &step, NULL, &test.error));
}

static bool open_engine(recording r)
{
    uf_writer *writer = uf_writer_open("t.uft", &r.header, &test.error);
    OK(writer);
    uf_write_device(writer, &r.device);
    uf_write_backend(writer, &(uf_backend){1, "Vulkan0", "Vulkan", "", .observed = true});
    uf_buffer buffer = {1, TENSORS * BYTES, BYTES, "Vulkan0", "Vulkan0", .device = 1};
    uf_write_buffer(writer, &buffer);
    r.pipeline.code = uf_write_blob(writer, r.code, r.code_size);
    uf_write_pipeline(writer, &r.pipeline);
    write_step(writer, &r);
    OK(uf_writer_finish(writer, &test.error));
    uf_writer_close(writer);

    test.trace = uf_trace_open("t.uft", UF_OPEN_VERIFY, &test.error);
    OK(test.trace && uf_trace_step(test.trace, 0, &test.step, &test.error));
    uf_engine_setup setup = {&(uf_replay_options){0}, test.trace, .report = &test.report};
    test.engine = uf_recorded_engine_open(&setup, &test.error);
    return test.engine && test.engine->calls->alloc(test.engine, &buffer, &test.error);
}

static int close_engine(void **state)
{
    (void)state;
    if (test.engine)
        test.engine->calls->close(test.engine);
    uf_step_free(&test.step);
    if (test.trace)
        uf_trace_close(test.trace);
    uf_report_free(&test.report);
    test.engine = NULL;
    test.trace = NULL;
    test.step = (uf_step){0};
    return 0;
}

static bool run(int32_t first, int32_t count)
{
    uf_slice slice = {test.step.graph, first, count, 1, 0, &test.step};
    return test.engine->calls->supports(test.engine, &slice, &test.error) &&
           uf_engine_run(test.engine, &slice, &test.error);
}

static void put(int tensor, float value)
{
    uf_range first = {1, place(tensor).offset, sizeof value};
    OK(test.engine->calls->write(test.engine, first, &value, &test.error));
}

static int get(int tensor)
{
    float value = 0;
    uf_range first = {1, place(tensor).offset, sizeof value};
    OK(test.engine->calls->read(test.engine, first, &value, &test.error));
    return (int)value;
}

static void a_slice_gets_the_commands_of_its_nodes(void **state)
{
    (void)state;
    OK(open_engine(healthy()));
    put(X, 2);
    OK(run(SQUARE, 2));
    assert_true(get(SQUARE) == 0 && get(Y) == 16 && get(Z) == 0);
    put(Y, 5);
    OK(run(Z, 1));
    assert_int_equal(get(Z), 25);
    OK(run(0, X));
    assert_int_equal(get(Z), 256);

    assert_false(run(Y, 1));
    assert_contains(test.error.message, "recorded as one kernel");
}

static void a_whole_split_gets_unattributed_commands_too(void **state)
{
    (void)state;
    recording r = healthy();
    r.bindings[1][1] = place(X);
    OK(open_engine(r));
    put(X, 2);
    OK(run(0, X));
    assert_int_equal(get(X), 256);
}

static void assert_refused(recording r, const char *words)
{
    assert_false(open_engine(r) && run(0, X));
    assert_int_equal(test.error.status, UF_CANNOT_RUN);
    assert_contains(test.error.message, words);
    close_engine(NULL);
}

static void what_cannot_run_is_named(void **state)
{
    (void)state;
    recording r = healthy();
    r.header.shaders = false;
    assert_refused(r, "without shaders");
    r = healthy();
    r.pipeline.subgroup_size = 256;
    assert_refused(r, "subgroups of size 256");
    r = healthy();
    r.code_size -= 8;
    assert_refused(r, "squares is invalid SPIR-V");
    r = healthy();
    r.bindings[1][1].size = 1 << 20;
    assert_refused(r, "outside buffer 1");
    r = healthy();
    r.unfinished = true;
    assert_refused(r, "the recording ends");
}

#define WITH_ADDRESSES(pushed, body)                                                               \
    "#version 450\n"                                                                               \
    "#extension GL_EXT_buffer_reference2 : require\n"                                              \
    "#extension GL_EXT_buffer_reference_uvec2 : require\n"                                         \
    "#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require\n"                         \
    "layout(buffer_reference, buffer_reference_align = 4) buffer R { float v; };\n"                \
    "layout(buffer_reference) buffer S { uint v; };\n"                                             \
    "layout(binding = 0) buffer B { R kept; uint64_t number; };\n"                                 \
    "layout(push_constant) uniform P { " pushed " at; };\n"                                        \
    "uint64_t after(uint64_t start, uint bytes) { return start + bytes; }\n"                       \
    "void main() { " body " }\n"

static void the_origin_of_an_address_is_found(void **state)
{
    (void)state;
    static const struct {
        const char *source;
        uint32_t pushed;
        bool other;
    } cases[] = {
        {WITH_ADDRESSES("R", "at.v = 1;"), 1, false},
        {WITH_ADDRESSES("uvec2", "R(at).v = 1;"), 1, false},
        {WITH_ADDRESSES("uint n; uint64_t size; uint64_t",
                        "for (uint64_t p = at; size > n; p += 4) R(after(p, n)).v = 1;"),
         4, false},
        {WITH_ADDRESSES("R", "number = 1;"), 0, false},
        // As in the functions that decode cooperative matrices, which the driver calls.
        {WITH_ADDRESSES("uint", "R given; S(given).v = at;"), 0, false},
        {WITH_ADDRESSES("uint", "R given; S(uint64_t(given) + at * 4).v = 1;"), 0, false},
        {WITH_ADDRESSES("uint", "kept.v = 1;"), 0, true},
        {WITH_ADDRESSES("uint", "R(number).v = 1;"), 0, true},
        {WITH_ADDRESSES("uint low; uint", "R(uvec2(low, at)).v = 1;"), 0, true},
        {WITH_ADDRESSES("uint", "uint64_t fixed_at = 4096; R(fixed_at).v = 1;"), 0, true},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        uf_swap shader = compile(cases[i].source);
        uf_spirv_access access;
        assert_true(uf_spirv_scan(shader.code, shader.code_size, &access));
        assert_int_equal(access.pushed_addresses, cases[i].pushed);
        assert_int_equal(access.other_addresses, cases[i].other);
    }
}

static recording with_addresses(const char *source)
{
    enum { FEATURES_2 = 1000059000, INT_64 = 40, ADDRESS_FEATURES = 1000257000 };
    static const uint32_t core[INT_64 + 1] = {[INT_64] = 1}, on = 1;
    static const uf_feature_block blocks[] = {{FEATURES_2, INT_64 + 1, core},
                                              {ADDRESS_FEATURES, 1, &on}};
    uf_swap shader = compile(source);
    recording r = healthy();
    r.code = shader.code;
    r.code_size = shader.code_size;
    r.device.features = blocks;
    r.device.feature_count = UF_COUNT(blocks);
    return r;
}

static void an_address_is_relocated_or_refused(void **state)
{
    (void)state;
    recording r = with_addresses(WITH_ADDRESSES("uint64_t", "if (at != 0) R(at - 8).v = 7;"));
    r.push = &(uint64_t){0};
    OK(open_engine(r) && run(0, X));
    assert_int_equal(get(Y), 0);
    close_engine(NULL);

    r.address = &(uf_address){.word = 0, .binding = 1, .distance = 8};
    OK(open_engine(r) && run(0, X));
    assert_true(get(SQUARE) == 0 && get(Y) == 7 && get(Z) == 7 && get(X) == 0);
    close_engine(NULL);

    r.address = &(uf_address){.word = 0, .binding = 1, .distance = 2 * BYTES};
    assert_refused(r, "outside buffer 1");
    r.device.feature_count = 1;
    assert_refused(r, "bufferDeviceAddress");
    r.address = NULL;
    r.push = &(uint64_t){0x7f0000001000};
    assert_refused(r, "squares uses buffer device addresses, and the trace does not say");
    r.push = NULL; // too few bytes to hold one
    assert_refused(r, "squares uses buffer device addresses, and the trace does not say");
    assert_refused(with_addresses(WITH_ADDRESSES("uint", "kept.v = 1;")), "not among its push");
}

static void settings_are_kept_and_run_on_any_device(void **state)
{
    (void)state;
    recording r = healthy();
    r.pipeline.settings = (uf_pipeline_settings){UINT64_MAX, 1, 2};
    OK(open_engine(r));
    assert_memory_equal(&uf_trace_catalog(test.trace)->pipelines[0].settings, &r.pipeline.settings,
                        sizeof r.pipeline.settings);
    put(X, 2);
    OK(run(0, X));
    assert_int_equal(get(Z), 256);
}

static void a_feature_that_no_kernel_can_use_may_be_missing(void **state)
{
    (void)state;
    // No device has all of VkPhysicalDeviceFeatures from sparseBinding on.
    enum { FEATURES_2 = 1000059000, SPARSE_BINDING = 44, MEMBERS = 55 };
    uint32_t values[MEMBERS] = {0};
    for (int i = SPARSE_BINDING; i < MEMBERS; i++)
        values[i] = 1;
    uf_feature_block blocks[] = {{FEATURES_2, MEMBERS, values}, {1999999000, 0, NULL}};
    recording r = healthy();
    r.device.features = blocks;
    r.device.feature_count = 2;
    OK(open_engine(r) && run(0, X));
    assert_contains(test.report.notes[0], "VkStructureType 1999999000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_slice_gets_the_commands_of_its_nodes, close_engine),
        cmocka_unit_test_teardown(a_whole_split_gets_unattributed_commands_too, close_engine),
        cmocka_unit_test_teardown(what_cannot_run_is_named, close_engine),
        cmocka_unit_test(the_origin_of_an_address_is_found),
        cmocka_unit_test_teardown(an_address_is_relocated_or_refused, close_engine),
        cmocka_unit_test_teardown(settings_are_kept_and_run_on_any_device, close_engine),
        cmocka_unit_test_teardown(a_feature_that_no_kernel_can_use_may_be_missing, close_engine),
    };
    int failed = cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
    uf_arena_free(&test.arena);
    return failed;
}
