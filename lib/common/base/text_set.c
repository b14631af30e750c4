/* Keeps texts in the C library's balanced tree. */
#include "common/base/text_set.h"

#include "common/base/sticky_error.h"

#include <search.h>

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool text_set_has(const struct text_set *set, const char *text)
{
    return tfind(text, &set->tree, compare_texts) != NULL;
}

int text_set_add(struct text_set *set, const char *text)
{
    if (sticky_error_if(!tsearch(text, &set->tree, compare_texts)))
        return fail_with(ENOMEM);
    return 0;
}

static void leave_text(void *text)
{
    (void)text;
}

void text_set_free(struct text_set *set)
{
    tdestroy(set->tree, leave_text);
    set->tree = NULL;
}
