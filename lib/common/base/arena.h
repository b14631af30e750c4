/*
 * Memory that is freed all at once, and lists that grow in it.
 *
 * Running out of memory is sticky: strings come back empty, list items go to a spare slot, and
 * `failed` is set. Whoever fills an arena checks that flag once, before acting on the contents.
 */
#pragma once

#include "common/base/sticky_error.h"

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    bool failed;
    max_align_t spare[8];
};

/* Zeroed memory, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);
const char *arena_copy(struct arena *arena, const char *text);
const char *arena_slice(struct arena *arena, const char *text, size_t length);
const char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(struct arena *arena);

#define cleanup_arena __attribute__((cleanup(arena_free)))

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
    }

typedef VEC(const char *) strings;

void *vec_grow(struct arena *arena, void *items, size_t *count, size_t item_size);

/* Appends a zeroed item and returns its address, which holds until the next append. */
#define vec_push(arena, vec)                                                                       \
    ({                                                                                             \
        _Static_assert(sizeof *(vec)->items <= sizeof(max_align_t) * 8, "item too large");         \
        (__typeof__((vec)->items))vec_grow(arena, &(vec)->items, &(vec)->count,                    \
                                           sizeof *(vec)->items);                                  \
    })

#define each(item, vec)                                                                            \
    for (__typeof__(*(vec).items) *item = (vec).items; item && item < (vec).items + (vec).count;   \
         item++)

/* Appends a copy of `text`. */
void strings_add(struct arena *arena, strings *list, const char *text);
/* The same, unless the list has it already. */
void strings_add_once(struct arena *arena, strings *list, const char *text);
bool strings_equal(const strings *a, const strings *b);
bool strings_have(const strings *list, const char *text);
void strings_sort(strings *list);
/* The pieces between the `separator`s of `text`, empty ones included. */
strings strings_split(struct arena *arena, const char *text, char separator);
/* The list as a NULL-terminated array, or NULL. */
char **strings_array(struct arena *arena, const strings *list);
