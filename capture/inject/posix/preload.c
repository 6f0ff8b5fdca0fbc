#include "capture/inject/preload.h"

#include "capture/inject/session.h"
#include "core/base/text.h"
#include "core/os/file.h"
#include "core/os/self.h"

const char uf_capture_library[] = "libunfuse.so";

static void put_first(uf_environment *environment, const char *name, const char *item)
{
    const char *rest = uf_environment_get(environment, name);
    uf_environment_set(environment, name,
                       rest && *rest ? uf_arena_printf(environment->arena, "%s:%s", item, rest)
                                     : item);
}

// The lists that the dynamic linker and the Vulkan loader read have no way to quote.
static const char *listable_home(uf_arena *arena, const char *library)
{
    const char *home = uf_dir_name(arena, library);
    return strpbrk(home, " :$") ? uf_self_alias(arena, home) : home;
}

void uf_preload(const char *library, uf_environment *environment, uf_command_line *command)
{
    (void)command;
    put_first(environment, "LD_PRELOAD",
              uf_arena_printf(environment->arena, "%s/libunfuse.so",
                              listable_home(environment->arena, library)));
    // A program built with ASan refuses to start behind a preloaded library.
    put_first(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
    // If we were built with a sanitizer, so was the library, and the program may lack its runtime.
    uf_function sanitizer = uf_self_function("__asan_init");
    sanitizer = sanitizer ? sanitizer : uf_self_function("__tsan_init");
    const char *runtime = sanitizer ? uf_library_path(sanitizer) : NULL;
    if (runtime && strstr(runtime, ".so")) {
        put_first(environment, "LD_PRELOAD", runtime);
        put_first(environment, "ASAN_OPTIONS", "detect_leaks=0");
    }
    uf_add_layer(library, environment);
}

void uf_add_layer(const char *library, uf_environment *environment)
{
    // First in the list is nearest to the program. The loader ignores the additional path if the
    // other one is set.
    const char *replaced = uf_environment_get(environment, "VK_LAYER_PATH");
    put_first(environment, replaced ? "VK_LAYER_PATH" : "VK_ADD_LAYER_PATH",
              listable_home(environment->arena, library));
    put_first(environment, "VK_INSTANCE_LAYERS", UF_LAYER_NAME);
}

const char *uf_static_advice(uf_arena *arena, const char *library)
{
    const char *home = uf_dir_name(arena, library);
    return uf_arena_printf(
        arena,
        "Rebuild it with -DBUILD_SHARED_LIBS=ON, or link it, without -static, with these\n"
        "before ggml's archives:\n"
        "%s %s",
        uf_text_shell(arena, uf_arena_printf(arena, "@%s/wrap-options", home)),
        uf_text_shell(arena, uf_arena_printf(arena, "%s/libunfuse-wrap.a", home)));
}
