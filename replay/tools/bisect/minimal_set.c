#include "replay/tools/bisect/minimal_set.h"

#include "replay/verdict/minimize.h"

int32_t *uf_set_of(int32_t member)
{
    int32_t *set = NULL;
    arrput(set, member);
    return set;
}

static bool clears(void *context, const int32_t *set)
{
    const uf_minimal_set *problem = context;
    return arrlen(set) &&
           uf_predicate_ask(&problem->search->predicate, problem->trial(problem, set)) == UF_GONE;
}

static int32_t *single(uf_minimal_set *problem)
{
    for (int32_t i = 0; i < problem->count; i++) {
        int32_t *set = uf_set_of(i);
        if (clears(problem, set))
            return set;
        arrfree(set);
    }
    return NULL;
}

static int32_t *find_once(uf_minimal_set *problem, const int32_t *all)
{
    int32_t *set = NULL;
    for (ptrdiff_t i = 0; !set && i <= arrlen(problem->guesses); i++) {
        const int32_t *guess = i < arrlen(problem->guesses) ? problem->guesses[i] : all;
        if (!clears(problem, guess))
            continue;
        for (ptrdiff_t k = 0; k < arrlen(guess); k++)
            arrput(set, guess[k]);
        if (guess == all || !problem->sure_guesses)
            uf_minimize(&set, clears, problem);
    }
    bool doubtful = set ? arrlen(set) > 1 : all && problem->trial(problem, all)->failure.status;
    int32_t *one = problem->few && doubtful ? single(problem) : NULL;
    if (one)
        arrfree(set);
    return one ? one : set;
}

int32_t *uf_minimal_set_find(uf_minimal_set *problem)
{
    int32_t *all = NULL, *set = NULL;
    for (int32_t i = 0; i < problem->count; i++)
        arrput(all, i);
    do {
        arrfree(set);
        set = find_once(problem, all);
        if (set)
            uf_predicate_confirm(&problem->search->predicate, problem->trial(problem, set));
    } while (uf_predicate_in_doubt(&problem->search->predicate));
    if (set)
        uf_search_note_others(problem->search, problem->trial(problem, set));
    for (ptrdiff_t i = 0; i < arrlen(problem->guesses); i++)
        arrfree(problem->guesses[i]);
    arrfree(problem->guesses);
    arrfree(all);
    return set;
}
