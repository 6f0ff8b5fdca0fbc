// Thunks pass on what their handler knows nothing of.
#include "core/os/thunk.h"
#include "tests/support/testing.h"

#include <stdio.h>

typedef struct mixed {
    double real;
    long whole;
} mixed;

typedef struct wide {
    long words[12];
} wide;

static mixed many(long a, double x, long b, long c, long d, long e, long f, wide w, float y, long g)
{
    return (mixed){x * y, a + b + c + d + e + f + w.words[0] + w.words[11] + g};
}

static uintptr_t seventh;

// Formatting a number changes the registers that hold arguments and results.
static void before(uf_call *call)
{
    char text[32];
    seventh = uf_call_argument(call, 6).number;
    snprintf(text, sizeof text, "%g", (double)seventh / 3);
}

static void around(uf_call *call)
{
    before(call);
    uf_call_forward(call);
    before(call);
}

static void test_arguments_and_results_pass(void **state)
{
    (void)state;
    uf_handler *const handlers[] = {before, around};
    for (size_t i = 0; i < 2; i++) {
        uf_function thunk = uf_thunk_for(handlers[i], (uf_function)many);
        assert_true(uf_is_thunk(thunk) && !uf_is_thunk((uf_function)many));
        assert_true(thunk == uf_thunk_for(handlers[i], (uf_function)many));
        seventh = 0;
        mixed got =
            ((__typeof__(&many))thunk)(1, 1.5, 2, 4, 8, 16, 32, (wide){{64, [11] = 128}}, 3, 256);
        assert_true(got.real == 4.5);
        assert_int_equal(got.whole, 511);
#ifndef _WIN32 // there the result and the numbers with a fraction take a place each
        assert_int_equal(seventh, 64);
#endif
    }
}

#ifndef _WIN32
#include <pthread.h>

static int exceptions;

static void count_exception(void)
{
    exceptions++;
}

// pthread_exit unwinds the stack as an exception does.
static void *unwind(void *result)
{
    ((void (*)(void *))uf_thunk_for(around, (uf_function)pthread_exit))(result);
    return NULL;
}

static void test_an_exception_passes_and_is_reported(void **state)
{
    pthread_t thread;
    void *result = NULL;
    uf_call_on_exception(count_exception);
    assert_int_equal(pthread_create(&thread, NULL, unwind, state), 0);
    pthread_join(thread, &result);
    assert_ptr_equal(result, state);
    assert_int_equal(exceptions, 1);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_arguments_and_results_pass),
#ifndef _WIN32
        cmocka_unit_test(test_an_exception_passes_and_is_reported),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
