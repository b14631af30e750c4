/* What the test files share. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"
#include "common/base/error.h"

#include <check.h>

/* Adds a test to the program's one suite. */
void register_test(const TTest *test);

#define TEST(name)                                                                                 \
    static const TTest *name##_test(void);                                                         \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        register_test(name##_test());                                                              \
    }                                                                                              \
    static void name##_body(void);                                                                 \
    START_TEST(name)                                                                               \
    {                                                                                              \
        name##_body();                                                                             \
    }                                                                                              \
    END_TEST                                                                                       \
    static const TTest *name##_test(void)                                                          \
    {                                                                                              \
        return name;                                                                               \
    }                                                                                              \
    static void name##_body(void)

/* Unlike ck_assert, it costs nothing when it holds, which matters in a property's loop. */
#define expect(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg(#condition ": " __VA_ARGS__);                                             \
    } while (0)

/* A seeded number below `limit`. Each test has its own process, and so the same sequence. */
uint64_t chance(uint64_t limit);
/* A copy with a few bytes changed, added or removed, in memory of exactly its size. To free. */
char *mutate(const void *data, size_t *size);
