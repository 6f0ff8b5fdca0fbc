#include "core/memory/precedence.h"

#include "core/base/containers.h"

enum { MAX_WAITS = 1 << 14 };

struct uf_awaited {
    uint64_t by, serial; // our submission, and theirs
};

// How many of the waits were made by submissions up to `serial`.
static size_t count_until(const struct uf_awaited *waits, uint64_t serial)
{
    size_t low = 0, high = arrlenu(waits);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (waits[middle].by > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uint64_t uf_precedence_at(const uf_precedence *own, uint64_t serial, int queue)
{
    size_t count = count_until(own->waits[queue], serial);
    return count ? own->waits[queue][count - 1].serial : 0;
}

bool uf_precedence_add(uf_precedence *own, uint64_t serial, int queue, uint64_t awaited,
                       const uf_precedence *theirs)
{
    if (own->count >= MAX_WAITS)
        return false;
    for (int other = 0; other < UF_MAX_QUEUES; other++) {
        uint64_t latest = other == queue ? awaited : uf_precedence_at(theirs, awaited, other);
        if (latest > uf_precedence_at(own, serial, other)) {
            arrput(own->waits[other], ((struct uf_awaited){serial, latest}));
            own->count++;
        }
    }
    return true;
}

void uf_precedence_drop(uf_precedence *own, uint64_t serial)
{
    for (int other = 0; own->count && other < UF_MAX_QUEUES; other++) {
        size_t count = count_until(own->waits[other], serial);
        if (count)
            arrdeln(own->waits[other], 0, count);
        own->count -= count;
    }
}

void uf_precedence_free(uf_precedence *own)
{
    for (int other = 0; other < UF_MAX_QUEUES; other++)
        arrfree(own->waits[other]);
}
