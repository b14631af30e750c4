/* Allocates from arenas, and keeps growing lists in them. */
#include "common/base/arena.h"

#include <stdarg.h>

/* The first block is small, since a server may hold thousands of commands that wait. */
enum { FIRST_BLOCK_SIZE = 512, BLOCK_SIZE = 8192, FIRST_CAPACITY = 4 };

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t size;
    max_align_t data[];
};

static void *fail_allocation(struct arena *arena)
{
    sticky_error_note();
    arena->failed = true;
    return NULL;
}

static struct arena_block *add_block(struct arena *arena, size_t needed)
{
    size_t capacity = larger(needed, arena->blocks ? BLOCK_SIZE : FIRST_BLOCK_SIZE);
    struct arena_block *block = malloc(sizeof *block + capacity);
    if (!block)
        return fail_allocation(arena);
    *block = (struct arena_block){.next = arena->blocks, .size = capacity};
    arena->blocks = block;
    return block;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    /* The sums below would overflow. */
    if (size >= SIZE_MAX / 2)
        return fail_allocation(arena);
    size_t unit = _Alignof(max_align_t);
    size_t needed = (size + unit - 1) / unit * unit;
    struct arena_block *block = arena->blocks;
    if (!block || block->size - block->used < needed)
        block = add_block(arena, needed);
    if (!block)
        return NULL;
    char *memory = (char *)block->data + block->used;
    block->used += needed;
    return memset(memory, 0, needed);
}

const char *arena_slice(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    if (!copy)
        return "";
    if (length > 0)
        memcpy(copy, text, length);
    return copy;
}

const char *arena_copy(struct arena *arena, const char *text)
{
    if (!text)
        return NULL;
    return arena_slice(arena, text, strlen(text));
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    char usual[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(usual, sizeof usual, format, arguments);
    va_end(arguments);
    if (length < 0) {
        fail_allocation(arena);
        return "";
    }
    if ((size_t)length < sizeof usual)
        return arena_slice(arena, usual, (size_t)length);
    char *text = arena_alloc(arena, (size_t)length + 1);
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->failed = false;
}

/* The capacity is not stored: it doubles whenever the count reaches a power of two. */
static bool vec_is_full(size_t count)
{
    if (count < FIRST_CAPACITY)
        return count == 0;
    return (count & (count - 1)) == 0;
}

void *vec_grow(struct arena *arena, void *items, size_t *count, size_t item_size)
{
    char *memory;
    memcpy(&memory, items, sizeof memory);
    if (vec_is_full(*count)) {
        char *grown = arena_alloc(arena, larger(*count * 2, FIRST_CAPACITY) * item_size);
        if (!grown)
            return memset(arena->spare, 0, sizeof arena->spare);
        if (*count)
            memcpy(grown, memory, *count * item_size);
        memory = grown;
        memcpy(items, &memory, sizeof memory);
    }
    char *item = memory + *count * item_size;
    *count += 1;
    return memset(item, 0, item_size);
}

void strings_add(struct arena *arena, strings *list, const char *text)
{
    const char *copy = arena_copy(arena, text);
    *vec_push(arena, list) = copy;
}

void strings_add_once(struct arena *arena, strings *list, const char *text)
{
    if (!strings_have(list, text))
        strings_add(arena, list, text);
}

bool strings_equal(const strings *a, const strings *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!equal(a->items[i], b->items[i]))
            return false;
    return true;
}

bool strings_have(const strings *list, const char *text)
{
    each (item, *list)
        if (equal(*item, text))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(strings *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
}

strings strings_split(struct arena *arena, const char *text, char separator)
{
    strings pieces = {0};
    for (;;) {
        const char *end = strchrnul(text, separator);
        const char *piece = arena_slice(arena, text, (size_t)(end - text));
        *vec_push(arena, &pieces) = piece;
        if (!*end)
            return pieces;
        text = end + 1;
    }
}

char **strings_array(struct arena *arena, const strings *list)
{
    char **array = arena_alloc(arena, (list->count + 1) * sizeof *array);
    if (array && list->count)
        memcpy(array, list->items, list->count * sizeof *array);
    return array;
}
