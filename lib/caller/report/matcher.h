/* Finds any of many words in a text, in time that is linear in both. */
#pragma once

#include "common/base/arena.h"

struct matcher_word {
    const char *text; /* Not empty. */
    size_t length;
    size_t number; /* The caller's. Of equal words, only the one with the lowest is ever found. */
};

typedef VEC(struct matcher_word) matcher_words;

struct matcher {
    struct matcher_node *nodes;
    const struct matcher_word *words;
};

/* Sorts `words`, which must outlive the matcher. It takes 16 bytes for each byte of them. */
int matcher_build(struct matcher *matcher, matcher_words *words);
/* Takes a text's next byte, from *state 0 on. Returns the longest word that ends there, or NULL. */
const struct matcher_word *matcher_step(const struct matcher *matcher, uint32_t *state, char byte);
void matcher_free(struct matcher *matcher);

#define cleanup_matcher __attribute__((cleanup(matcher_free)))
