// What the submissions of one queue have waited for by semaphore, directly or through other queues.
// Queues are numbered from 0 here. The zero value is empty.
#ifndef UF_PRECEDENCE_H
#define UF_PRECEDENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UF_MAX_QUEUES = 64 };

typedef struct uf_precedence {
    struct uf_awaited *waits[UF_MAX_QUEUES]; // per other queue, in the order of both
    size_t count;
} uf_precedence;

// Submission `serial`, which is the latest, waits for submission `awaited` of `queue`, and so for
// what that one has waited for according to `theirs`. False if there is too much to remember.
bool uf_precedence_add(uf_precedence *own, uint64_t serial, int queue, uint64_t awaited,
                       const uf_precedence *theirs);
// The latest submission of `queue` that precedes submission `serial`, or 0.
uint64_t uf_precedence_at(const uf_precedence *own, uint64_t serial, int queue);
// Forgets the waits of the submissions up to `serial`.
void uf_precedence_drop(uf_precedence *own, uint64_t serial);
void uf_precedence_free(uf_precedence *own);

#endif
