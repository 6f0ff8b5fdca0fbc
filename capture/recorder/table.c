#include "capture/recorder/table.h"

#include "core/base/alloc.h"

void *rec_table_take(rec_table *table, const void *key, size_t entry_size)
{
    rec_entry *entry = rec_table_find(table, key);
    if (entry)
        return entry;
    _Atomic(rec_entry *) *bucket = &table->buckets[rec_bucket_of(key)];
    for (entry = *bucket; entry && entry->key;)
        entry = entry->next;
    if (!entry) {
        entry = uf_alloc(1, entry_size);
        entry->next = *bucket;
        *bucket = entry;
    }
    entry->key = key;
    return entry;
}

void rec_table_drop(void *entry)
{
    if (entry)
        ((rec_entry *)entry)->key = NULL;
}

void *rec_table_next(const rec_table *table, const void *entry)
{
    const rec_entry *from = entry;
    size_t bucket = from ? rec_bucket_of(from->key) : 0;
    for (rec_entry *next = from ? from->next : table->buckets[0];; next = table->buckets[bucket]) {
        while (next && !next->key)
            next = next->next;
        if (next || ++bucket == UF_COUNT(table->buckets))
            return next;
    }
}
