// A table from handles to entries that is searched without the lock, for calls that are too
// frequent for it or must be passed on after recording has failed. Entries are reused and never
// freed, so a search may run beside a change to any other key. The zero value is empty.
#ifndef UF_CAPTURE_TABLE_H
#define UF_CAPTURE_TABLE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

// The first member of every entry.
typedef struct rec_entry {
    struct rec_entry *next;
    _Atomic(const void *) key; // NULL if the entry is free
} rec_entry;

enum { REC_BUCKET_BITS = 11 };

typedef struct rec_table {
    _Atomic(rec_entry *) buckets[1 << REC_BUCKET_BITS];
} rec_table;

static inline size_t rec_bucket_of(const void *key)
{
    return (uintptr_t)key * 0x9e3779b97f4a7c15U >> (64 - REC_BUCKET_BITS);
}

// NULL if there is none.
static inline void *rec_table_find(const rec_table *table, const void *key)
{
    rec_entry *entry = key ? table->buckets[rec_bucket_of(key)] : NULL;
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

// These need the lock.

// The entry of a key. A new one is zero, or as its last user left it.
void *rec_table_take(rec_table *table, const void *key, size_t entry_size);
// Accepts NULL.
void rec_table_drop(void *entry);
// The entry in use after `entry`, or the first for NULL. Drop one only after asking for the next.
void *rec_table_next(const rec_table *table, const void *entry);

#endif
