/* A set of texts, for where a list would be searched too often. */
#pragma once

#include "common/base/base.h"

/* All zero is empty. It points to the texts, which must outlive it. */
struct text_set {
    void *tree; /* Of tsearch. */
};

bool text_set_has(const struct text_set *set, const char *text);
/* It fails only for lack of memory, which is also a sticky error. */
int text_set_add(struct text_set *set, const char *text);
void text_set_free(struct text_set *set);
