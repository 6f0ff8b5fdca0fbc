// A report shows the flags of a command, but none of its prompts, secrets or folders.
#include "core/base/text.h"
#include "replay/tools/triage/public.h"
#include "tests/support/testing.h"

static void commands_keep_flags_numbers_and_keywords(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/opt/llama-cli|-m|/a/b.gguf|-ngl|99|-nkvo|-fa|on|-ctk|q8_0|--temp|-0.5|-p|hi",
         "llama-cli -m ... -ngl 99 -nkvo -fa on -ctk q8_0 --temp -0.5 -p ..."},
        {"llama-cli|-p|1234|--prompt|-secret|-sys|on|--verbose-prompt|-nkvo",
         "llama-cli -p ... --prompt ... -sys ... --verbose-prompt -nkvo"},
        {"llama-bench|-p|512|-r|3|-dev|Vulkan0|-ts|1/2",
         "llama-bench -p 512 -r 3 -dev Vulkan0 -ts 1/2"},
        {"llama-server|--host|10.0.0.1|--api-key=77|--model=/x|--ctx-size=8|-ot|exps=CPU",
         "llama-server --host ... --api-key=... --model=... --ctx-size=8 -ot exps=CPU"},
        {"llama-simple|-n|4|my|pin|1234|- a list|-m/x/y|a=b", "llama-simple -n 4 ..."},
        {"generate|/lib.so|batch=4|--|-x", "generate ... batch=4 -- ..."},
    };
    uf_arena arena = {0};
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        const char *words[32];
        uf_header header = {.argv = words};
        char *rest = uf_arena_text(&arena, cases[i][0]);
        while ((words[header.argc] = uf_next_part(&rest, "|")))
            header.argc++;
        assert_string_equal(uf_public_command(&arena, &header), cases[i][1]);
    }
    uf_arena_free(&arena);
}

static void messages_and_switches_lose_their_folders(void **state)
{
    (void)state;
    uf_arena arena = {0};
    uf_catalog catalog = {
        .build.library = "", .models = &(uf_model){1, "/home/A B/m.gguf", 0}, .model_count = 1};
    assert_string_equal(
        uf_public_text(&arena, &catalog,
                       "/home/A B/m.gguf: see 'C:\\x\\y.dll', /tmp/z and ggml/src/a.c, 1 / 2"),
        "m.gguf: see 'y.dll', z and ggml/src/a.c, 1 / 2");
    assert_string_equal(uf_public_setting(&arena, "GGML_BACKEND_PATH=/1"), "GGML_BACKEND_PATH=...");
    assert_string_equal(uf_public_setting(&arena, "GGML_VK_VISIBLE_DEVICES=0,1"),
                        "GGML_VK_VISIBLE_DEVICES=0,1");
    uf_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_keep_flags_numbers_and_keywords),
        cmocka_unit_test(messages_and_switches_lose_their_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
