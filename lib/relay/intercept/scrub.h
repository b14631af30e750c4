/* Replaces secrets with their placeholders in a stream, however it is split. No length changes. */
#pragma once

#include "common/network/interception.h"

struct replacement {
    const char *from, *to;
    size_t length;
};

/* Each secret as it is, and as base64, a URL and JSON would spell it. */
struct scrub_list {
    VEC(struct replacement) replacements;
    size_t longest;
    bool may_be_in_one[UCHAR_MAX + 1];
};

int scrub_list_make(struct arena *arena, const secret_list *secrets, struct scrub_list *list);
/* Replaces every whole occurrence of `from`. Returns whether there was one. */
bool replace_all(char *data, size_t size, const struct replacement *replacement);
void scrub_in_place(const struct scrub_list *list, char *data, size_t size);
/*
 * Appends `data` to `held`, and scrubs that. Returns how many of its bytes may leave: the rest
 * could be the start of a secret.
 */
size_t scrub_add(const struct scrub_list *list, struct buf *held, const char *data, size_t size);
