// Footprints and the span log, against bitmaps and plain scans.
#include "core/base/hash.h"
#include "core/memory/footprint.h"
#include "core/memory/spans.h"
#include "tests/support/testing.h"

#include <string.h>

enum { SIZE = 4096 };

static uf_tensor random_tensor(uint64_t *seed, bool map[SIZE])
{
    static const uf_type_id types[] = {UF_TYPE_F32, UF_TYPE_F16, UF_TYPE_I8, UF_TYPE_Q4_0};
    uf_tensor t = uf_tensor_make(UF_OP_NONE, types[uf_random(seed) % 4], 1, 1, 1, 1);
    int64_t count[UF_MAX_DIMS];
    t.buffer = 1;
    t.offset = uf_random(seed) % 64;
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        count[d] = 1 + (int64_t)(uf_random(seed) % 4);
        t.ne[d] = count[d] * (d ? 1 : t.type.block);
        uint64_t packed = d ? t.nb[d - 1] * (uint64_t)count[d - 1] : t.type.size;
        t.nb[d] = uf_random(seed) % 2 && packed < 300 ? packed : uf_random(seed) % 12 * 8;
    }
    memset(map, 0, SIZE);
    for (int64_t i = 0; i < count[0] * count[1] * count[2] * count[3]; i++) {
        uint64_t at = t.offset;
        for (int64_t d = 0, rest = i; d < UF_MAX_DIMS; rest /= count[d++])
            at += (uint64_t)(rest % count[d]) * t.nb[d];
        memset(map + at, 1, t.type.size);
    }
    return t;
}

static void shared_bytes_match_a_bitmap(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int crossing = 0;
    for (int round = 0; round < 20000; round++) {
        bool in_a[SIZE], in_b[SIZE], walked[SIZE] = {0};
        uf_tensor a = random_tensor(&seed, in_a), b = random_tensor(&seed, in_b);
        uf_footprint x = uf_footprint_of(&a), y = uf_footprint_of(&b);
        for (uf_range run = {0}; uf_footprint_next(&x, run.offset + run.size, &run);)
            memset(walked + run.offset, 1, run.size);
        assert_int_equal(memcmp(walked, in_a, SIZE), 0);

        uint64_t bytes = 0, first = 0, end = 0, limit = a.offset + uf_span(&a);
        for (uint64_t at = 0; at < limit; at++) {
            if (in_a[at] && in_b[at]) {
                first = bytes++ ? first : at;
                end = at + 1;
            }
        }
        uf_common_bytes shared = uf_footprints_share(&x, &y);
        assert_false(shared.estimated);
        assert_int_equal(shared.bytes, bytes);
        assert_int_equal(shared.span.offset, first);
        assert_int_equal(shared.span.size, end - first);
        assert_int_equal(uf_tensors_meet(&b, &a), bytes > 0);
        crossing += !bytes && uf_ranges_meet(uf_tensor_range(&a), uf_tensor_range(&b));
    }
    assert_true(crossing > 500);
}

static void huge_layouts_take_bounded_time(void **state)
{
    (void)state;
    uf_tensor a = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 64, 1 << 30, 1, 1);
    a.buffer = 1;
    a.nb[1] = 512;
    uf_tensor b = a;
    b.offset = 256;
    assert_false(uf_tensors_meet(&a, &b));
    b.nb[1] = 516;
    uf_footprint x = uf_footprint_of(&a), y = uf_footprint_of(&b);
    assert_true(uf_footprints_share(&x, &y).estimated);
}

static void a_transpose_shares_bytes_but_does_not_coincide(void **state)
{
    (void)state;
    uf_tensor a = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 8, 8, 1, 1);
    uf_tensor flat = uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, 64, 1, 1, 1);
    a.buffer = flat.buffer = 1;
    uf_tensor b = a;
    b.nb[0] = a.nb[1];
    b.nb[1] = a.nb[0];
    uf_footprint x = uf_footprint_of(&a), y = uf_footprint_of(&b);
    assert_true(uf_footprint_equal(&x, &y));
    assert_false(uf_tensors_coincide(&a, &b));
    assert_true(uf_tensors_coincide(&a, &flat));
}

static void the_log_matches_a_scan(void **state)
{
    (void)state;
    uint64_t seed = 2;
    uf_spans spans = {0};
    int64_t budget = INT64_MAX;
    for (int round = 0; round < 12000; round++) {
        if (round == 10000)
            uf_spans_clear(&spans);
        uf_range range = {1 + uf_random(&seed) % 3, uf_random(&seed) % 100000,
                          uf_random(&seed) % (round % 50 ? 100 : 50000)};
        int32_t count = uf_spans_count(&spans), entry;
        int32_t from = (int32_t)(uf_random(&seed) % (uint64_t)(count + 1));
        uf_span_search search = uf_spans_search(&spans, from, range, &budget);
        for (int32_t i = count - 1; i >= from; i--) {
            if (uf_ranges_meet(spans.ranges[i], range)) {
                assert_true(uf_spans_next(&search, &entry));
                assert_int_equal(entry, i);
            }
        }
        assert_false(uf_spans_next(&search, &entry));
        uf_spans_add(&spans, range);
    }
    uf_spans_free(&spans);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_bytes_match_a_bitmap),
        cmocka_unit_test(huge_layouts_take_bounded_time),
        cmocka_unit_test(a_transpose_shares_bytes_but_does_not_coincide),
        cmocka_unit_test(the_log_matches_a_scan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
