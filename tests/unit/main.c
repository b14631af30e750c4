/* Runs the registered tests, each in its own process. */
#include "unit.h"

static TCase *tests;

void register_test(const TTest *test)
{
    if (!tests)
        tests = tcase_create("all");
    tcase_add_test(tests, test);
}

uint64_t chance(uint64_t limit)
{
    static uint64_t state = 0x9e3779b97f4a7c15;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state % limit;
}

char *mutate(const void *data, size_t *size)
{
    char *copy = calloc(1, *size + 8);
    memcpy(copy, data, *size);
    for (uint64_t edits = 1 + chance(4); edits && *size > 1; edits--) {
        size_t at = chance(*size);
        uint64_t kind = chance(4);
        if (kind == 0)
            memmove(copy + at, copy + at + 1, --*size - at);
        if (kind == 1)
            memmove(copy + at + 1, copy + at, (*size)++ - at);
        if (kind > 1)
            copy[at] = (char)(kind == 2 ? (char)chance(256) : copy[chance(*size)]);
    }
    copy[*size] = '\0';
    char *exact = malloc(*size + 1);
    memcpy(exact, copy, *size + 1);
    free(copy);
    return exact;
}

int main(void)
{
    Suite *suite = suite_create("libsandbox");
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
