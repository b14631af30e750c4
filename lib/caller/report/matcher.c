/*
 * The Aho-Corasick automaton. Each node stands for the start of a word. The nodes are made level by
 * level from the sorted words, so that the children of a node lie side by side, in order.
 */
#include "caller/report/matcher.h"

enum { ROOT = 0 };

struct matcher_node {
    uint32_t first_child;
    uint32_t fallback; /* The node for the longest proper suffix of this node's text. */
    uint32_t found;    /* One more than the index of the longest word that ends here, or 0. */
    uint8_t byte, child_count;
};

/* A word that is longer than the level being built, and the node that it has reached. */
struct word_cursor {
    uint32_t word, node;
};

/* Returns ROOT if there is no such child. */
static uint32_t find_child(const struct matcher_node *nodes, uint32_t parent, uint8_t byte)
{
    uint32_t low = nodes[parent].first_child;
    uint32_t high = low + nodes[parent].child_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (nodes[middle].byte == byte)
            return middle;
        if (nodes[middle].byte < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return ROOT;
}

static uint32_t follow(const struct matcher_node *nodes, uint32_t node, uint8_t byte)
{
    for (;;) {
        uint32_t child = find_child(nodes, node, byte);
        if (child != ROOT || node == ROOT)
            return child;
        node = nodes[node].fallback;
    }
}

static uint32_t add_child(struct matcher_node *nodes, uint32_t *count, uint32_t parent,
                          uint8_t byte)
{
    uint32_t fallback = ROOT;
    if (parent != ROOT)
        fallback = follow(nodes, nodes[parent].fallback, byte);
    uint32_t child = *count;
    *count += 1;
    nodes[child] =
        (struct matcher_node){.fallback = fallback, .found = nodes[fallback].found, .byte = byte};
    if (nodes[parent].child_count == 0)
        nodes[parent].first_child = child;
    nodes[parent].child_count++;
    return child;
}

static void add_levels(struct matcher *matcher, struct word_cursor *cursors, size_t unfinished)
{
    struct matcher_node *nodes = matcher->nodes;
    uint32_t count = 1;
    for (size_t depth = 0; unfinished > 0; depth++) {
        size_t kept = 0;
        for (size_t i = 0; i < unfinished; i++) {
            struct word_cursor cursor = cursors[i];
            const struct matcher_word *word = &matcher->words[cursor.word];
            uint8_t byte = (uint8_t)word->text[depth];
            uint32_t child = find_child(nodes, cursor.node, byte);
            /* A word sorts before its extensions, so only a repeated word ends at an old node. */
            bool is_new = child == ROOT;
            if (is_new)
                child = add_child(nodes, &count, cursor.node, byte);
            if (word->length > depth + 1) {
                cursors[kept] = (struct word_cursor){cursor.word, child};
                kept++;
            } else if (is_new) {
                nodes[child].found = cursor.word + 1;
            }
        }
        unfinished = kept;
    }
}

static int compare_words(const void *first, const void *second)
{
    const struct matcher_word *a = first;
    const struct matcher_word *b = second;
    int order = strcmp(a->text, b->text);
    if (order != 0)
        return order;
    return a->number < b->number ? -1 : 1;
}

int matcher_build(struct matcher *matcher, matcher_words *words)
{
    size_t most_nodes = 1;
    each (word, *words)
        most_nodes += word->length;
    if (most_nodes > UINT32_MAX)
        return fail_with(ENOMEM);
    if (words->count)
        qsort(words->items, words->count, sizeof *words->items, compare_words);
    matcher->words = words->items;
    matcher->nodes = calloc(most_nodes, sizeof *matcher->nodes);
    cleanup_free struct word_cursor *cursors = calloc(words->count + 1, sizeof *cursors);
    if (!matcher->nodes || !cursors)
        return -1;
    for (uint32_t i = 0; i < words->count; i++)
        cursors[i] = (struct word_cursor){i, ROOT};
    add_levels(matcher, cursors, words->count);
    return 0;
}

const struct matcher_word *matcher_step(const struct matcher *matcher, uint32_t *state, char byte)
{
    *state = follow(matcher->nodes, *state, (uint8_t)byte);
    uint32_t found = matcher->nodes[*state].found;
    if (!found)
        return NULL;
    return &matcher->words[found - 1];
}

void matcher_free(struct matcher *matcher)
{
    free(matcher->nodes);
    matcher->nodes = NULL;
}
