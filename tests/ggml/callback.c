// Decodes a few tokens, one at a time. Given a folder, it saves every node of the last graph there
// through ggml's evaluation callback, and prints a line on each: name, type, elements and strides.
//
// usage: callback MODEL GPU_LAYERS [FOLDER]
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 2 };

static const char *folder;
static int graph, node;

static bool save(struct ggml_tensor *tensor, bool asking, void *context)
{
    (void)context;
    if (asking || graph < TOKENS - 1)
        return true;
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", folder, node++);
    void *bytes = malloc(ggml_nbytes(tensor) + 1);
    ggml_backend_tensor_get(tensor, bytes, 0, ggml_nbytes(tensor));
    FILE *out = fopen(path, "wb");
    if (!out || fwrite(bytes, 1, ggml_nbytes(tensor), out) != ggml_nbytes(tensor) || fclose(out))
        exit(2);
    free(bytes);
    printf("%s\t%s", tensor->name, ggml_type_name(tensor->type));
    for (int d = 0; d < GGML_MAX_DIMS; d++)
        printf("\t%lld", (long long)tensor->ne[d]);
    for (int d = 0; d < GGML_MAX_DIMS; d++)
        printf("\t%zu", tensor->nb[d]);
    putchar('\n');
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    folder = argv[3];
    ggml_backend_load_all();
    struct llama_model_params model_options = llama_model_default_params();
    model_options.n_gpu_layers = (int32_t)strtol(argv[2], NULL, 10);
    struct llama_model *model = llama_model_load_from_file(argv[1], model_options);
    struct llama_context_params options = llama_context_default_params();
    options.n_ctx = 256;
    options.n_threads = options.n_threads_batch = 1;
    options.cb_eval = folder ? save : NULL;
    struct llama_context *context = model ? llama_init_from_model(model, options) : NULL;
    for (; graph < TOKENS; graph++)
        if (!context || llama_decode(context, llama_batch_get_one(&(llama_token){40 + graph}, 1)))
            return 2;
    llama_free(context);
    llama_model_free(model);
    return 0;
}
