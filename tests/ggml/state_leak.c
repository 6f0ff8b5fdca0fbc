// usage: state_leak MODEL
// Gives llama.cpp one prompt twice, with the sequence removed in between, as a server does between
// requests. Prints the NMSE of the second logits against the first, which has to be 0.
#include <llama.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static float *decode(struct llama_context *context, size_t words)
{
    llama_token prompt[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    float *logits = malloc(words * sizeof *logits);
    if (!logits || llama_decode(context, llama_batch_get_one(prompt, 9)) != 0)
        exit(1);
    return memcpy(logits, llama_get_logits_ith(context, -1), words * sizeof *logits);
}

int main(int argc, char **argv)
{
    ggml_backend_load_all();
    struct llama_model_params where = llama_model_default_params();
    where.n_gpu_layers = 99;
    struct llama_model *model = argc == 2 ? llama_model_load_from_file(argv[1], where) : NULL;
    struct llama_context_params sizes = llama_context_default_params();
    sizes.n_ctx = 256;
    struct llama_context *context = model ? llama_init_from_model(model, sizes) : NULL;
    if (!context)
        return 1;

    size_t words = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    float *first = decode(context, words);
    llama_memory_seq_rm(llama_get_memory(context), 0, -1, -1);
    float *second = decode(context, words);
    double error = 0, size = 0;
    for (size_t i = 0; i < words; i++) {
        error += (second[i] - first[i]) * (second[i] - first[i]);
        size += first[i] * first[i];
    }
    printf("%g\n", error / size);
    free(first);
    free(second);
    llama_free(context);
    llama_model_free(model);
    return 0;
}
