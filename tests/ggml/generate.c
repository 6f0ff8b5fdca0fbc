// Greedy decoding on the libllama of any release, also one that ships no header and no program.
// It prints each step's token and the bits of its logit, so equal output means equal results.
//
// usage: generate LIBLLAMA MODEL [NAME=NUMBER]...
//   prompt=9 tokens=3   how many tokens to read, and how many to generate
//   layers=99           how many layers to put on the GPU
//   batch=N             the most tokens in one graph
//   flash=0|1           flash attention off or on
//   threads=N           how many compute on the CPU
//   repeats=1           how often to do it all; the speed of each round goes to stderr
//   restore=0|1         saves the state after the prompt, clears it and loads it again
#include <libgen.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#ifdef _WIN32
#include <windows.h>

static void *dlopen(const char *path, int flags)
{
    return LoadLibraryExA(path, NULL, flags);
}

// A function of ggml lies in one of the DLLs that libllama imports.
static void *dlsym(void *library, const char *name)
{
    char *base = library;
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    const IMAGE_IMPORT_DESCRIPTOR *import =
        (void *)(base + headers->OptionalHeader.DataDirectory[1].VirtualAddress);
    void *address = GetProcAddress(library, name);
    for (; !address && import->Name; import++)
        address = GetProcAddress(GetModuleHandleA(base + import->Name), name);
    return address;
}

#define RTLD_NOW LOAD_WITH_ALTERED_SEARCH_PATH
#define dlerror() "cannot load the library"
#else
#include <dlfcn.h>
#endif

// Stands for any of llama.h's large structures, which are passed and returned in memory.
typedef struct by_value {
    int32_t words[128];
} by_value;

// The leading fields, which no release has moved.
enum { GPU_LAYERS = 4 };
enum { CONTEXT_SIZE = 0, MOST_IN_A_GRAPH = 2 };
enum { LOG_ERROR = 4 };

static void *llama;
static char **settings;

static void (*function(const char *name))(void)
{
    void *address = dlsym(llama, name);
    void (*found)(void);
    if (!address) {
        fprintf(stderr, "no %s\n", name);
        exit(2);
    }
    memcpy(&found, &address, sizeof found);
    return found;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): `result` is a type.
#define LLAMA(result, name, ...) ((result(*)(__VA_ARGS__))function("llama_" #name))

static int setting(const char *name, int otherwise)
{
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return (int)strtol(*word + length + 1, NULL, 10);
    return otherwise;
}

static void log_errors(int level, const char *text, void *context)
{
    (void)context;
    if (level == LOG_ERROR)
        fputs(text, stderr);
}

static double seconds(void)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    return (double)now.tv_sec + (double)now.tv_usec / 1e6;
}

static void *open_context(void *model, int size)
{
    by_value options = LLAMA(by_value, context_default_params, void)();
    int32_t *word = options.words;
    word[CONTEXT_SIZE] = size;
    word[MOST_IN_A_GRAPH] = setting("batch", word[MOST_IN_A_GRAPH]);
    // Flash attention ends the first run of four settings that default to -1.
    for (int i = 0; i < 32 && setting("flash", -1) >= 0; i++)
        if ((word[i] & word[i + 1] & word[i + 2] & word[i + 3]) == -1) {
            word[i + 3] = setting("flash", -1);
            break;
        }
    void *context = LLAMA(void *, init_from_model, void *, by_value)(model, options);
    int threads = setting("threads", 0);
    if (context && threads)
        LLAMA(void, set_n_threads, void *, int, int)(context, threads, threads);
    return context;
}

static void forget(void *context)
{
    void *memory = LLAMA(void *, get_memory, void *)(context);
    LLAMA(void, memory_clear, void *, bool)(memory, true);
}

static void restore(void *context)
{
    size_t size = LLAMA(size_t, state_get_size, void *)(context);
    void *state = malloc(size);
    size = LLAMA(size_t, state_get_data, void *, void *, size_t)(context, state, size);
    forget(context);
    if (LLAMA(size_t, state_set_data, void *, void *, size_t)(context, state, size) != size)
        exit(2);
    free(state);
}

static int32_t next_token(void *context, int32_t *tokens, int count, int vocabulary)
{
    by_value batch = LLAMA(by_value, batch_get_one, int32_t *, int32_t)(tokens, count);
    if (LLAMA(int32_t, decode, void *, by_value)(context, batch) != 0)
        exit(2);
    const float *logits = LLAMA(float *, get_logits_ith, void *, int32_t)(context, -1);
    int32_t best = 0;
    for (int32_t i = 1; i < vocabulary; i++)
        best = logits[i] > logits[best] ? i : best;
    printf("%d %a\n", best, logits[best]);
    return best;
}

static void generate(void *context, int prompt, int fresh, int vocabulary)
{
    int32_t *tokens = calloc((size_t)prompt, sizeof *tokens);
    for (int i = 0; i < prompt; i++)
        tokens[i] = 3 + i * 29 % 250;
    int32_t token = next_token(context, tokens, prompt, vocabulary);
    free(tokens);
    if (setting("restore", 0))
        restore(context);
    double began = seconds();
    for (int i = 0; i < fresh; i++)
        token = next_token(context, &token, 1, vocabulary);
    fprintf(stderr, "%.1f tokens/s\n", fresh / (seconds() - began));
}

int main(int argc, char **argv)
{
    if (argc < 3 || !(llama = dlopen(argv[1], RTLD_NOW))) {
        fprintf(stderr, "%s\n",
                argc < 3 ? "usage: generate LIBLLAMA MODEL [NAME=N]..." : dlerror());
        return 2;
    }
    settings = argv + 3;
    LLAMA(void, log_set, void (*)(int, const char *, void *), void *)(log_errors, NULL);
    char *path = strdup(argv[1]);
    if (((size_t(*)(void))function("ggml_backend_reg_count"))() == 0)
        ((void (*)(const char *))function("ggml_backend_load_all_from_path"))(dirname(path));
    free(path);

    by_value options = LLAMA(by_value, model_default_params, void)();
    options.words[GPU_LAYERS] = setting("layers", 99);
    void *model = LLAMA(void *, model_load_from_file, const char *, by_value)(argv[2], options);
    int prompt = setting("prompt", 9), fresh = setting("tokens", 3);
    void *context = model ? open_context(model, prompt + fresh + 200) : NULL;
    if (!context)
        return 2;
    void *words = LLAMA(void *, model_get_vocab, void *)(model);
    for (int round = 0; round < setting("repeats", 1); round++) {
        if (round > 0)
            forget(context);
        generate(context, prompt, fresh, LLAMA(int32_t, vocab_n_tokens, void *)(words));
    }
    LLAMA(void, free, void *)(context);
    LLAMA(void, model_free, void *)(model);
    return 0;
}
