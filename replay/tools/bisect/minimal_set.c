#include "replay/tools/bisect/minimal_set.h"

int32_t *uf_set_of(int32_t member)
{
    int32_t *set = NULL;
    arrput(set, member);
    return set;
}

// The members of `set` outside places [first, first + count).
static int32_t *without(const int32_t *set, ptrdiff_t first, ptrdiff_t count)
{
    int32_t *rest = NULL;
    for (ptrdiff_t i = 0; i < arrlen(set); i++)
        if (i < first || i >= first + count)
            arrput(rest, set[i]);
    return rest;
}

static bool clears(const uf_minimal_set *r, const int32_t *set)
{
    return arrlen(set) && uf_search_ask(r->hunt, r->trial(r, set)) == UF_GONE;
}

// Drops ever smaller runs of members, the last ones first, which prefers the early ones. It takes
// about 2 log n replays for each member that has to stay.
static int32_t *shrink(const uf_minimal_set *r, int32_t *set)
{
    for (ptrdiff_t run = arrlen(set); run > 1;) {
        run = (UF_MIN(run, arrlen(set)) + 1) / 2;
        for (ptrdiff_t first = (arrlen(set) - 1) / run * run; first >= 0; first -= run) {
            int32_t *rest = without(set, first, run);
            bool enough = clears(r, rest);
            int32_t *unwanted = enough ? set : rest;
            set = enough ? rest : set;
            arrfree(unwanted);
        }
    }
    return set;
}

static int32_t *single(const uf_minimal_set *r)
{
    for (int32_t i = 0; i < r->count; i++) {
        int32_t *set = uf_set_of(i);
        if (clears(r, set))
            return set;
        arrfree(set);
    }
    return NULL;
}

static int32_t *search(const uf_minimal_set *r, const int32_t *all)
{
    int32_t *set = NULL;
    for (ptrdiff_t i = 0; !set && i <= arrlen(r->guesses); i++) {
        const int32_t *guess = i < arrlen(r->guesses) ? r->guesses[i] : all;
        if (!clears(r, guess))
            continue;
        set = without(guess, 0, 0);
        if (guess == all || !r->sure_guesses)
            set = shrink(r, set);
    }
    bool doubtful = set ? arrlen(set) > 1 : all && r->trial(r, all)->failure.status;
    int32_t *one = r->few && doubtful ? single(r) : NULL;
    if (one)
        arrfree(set);
    return one ? one : set;
}

int32_t *uf_minimal_set_find(uf_minimal_set *remedies)
{
    int32_t *all = NULL, *set = NULL;
    for (int32_t i = 0; i < remedies->count; i++)
        arrput(all, i);
    do {
        arrfree(set);
        set = search(remedies, all);
        if (set)
            uf_search_confirm(remedies->hunt, remedies->trial(remedies, set));
    } while (uf_search_again(remedies->hunt));
    if (set)
        uf_search_note_others(remedies->hunt, remedies->trial(remedies, set));
    for (ptrdiff_t i = 0; i < arrlen(remedies->guesses); i++)
        arrfree(remedies->guesses[i]);
    arrfree(remedies->guesses);
    arrfree(all);
    return set;
}
