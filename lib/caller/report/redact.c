/*
 * Replaces the values of variables in a text by a marker. One pass finds where the markers go, and
 * a second one notes which values each marker stands for.
 */
#include "caller/report/redact.h"

#include "common/base/text.h"

#define MARKER "[redacted]"

/* A shorter value is too likely to occur by chance. */
enum { VALUE_LENGTH_MIN = 6 };

/* Kept as JSON text, because a tree of a million numbers would take ten times the memory. */
struct redacted_places {
    struct buf json;
    size_t last_text, last_marker; /* Where the value was last seen, or 0. */
};

struct covered_range {
    size_t start, end;
};

static void add_value(struct redactor *redactor, const char *value, size_t number,
                      size_t longest_text)
{
    /* The texts have had their invalid bytes replaced, so the value must look the same. */
    cleanup_buf struct buf repaired = {0};
    utf8_add_repaired(&repaired, value, strlen(value));
    if (repaired.failed)
        redactor->arena.failed = true;
    if (strlen(value) < VALUE_LENGTH_MIN || repaired.length > longest_text)
        return;
    const char *text = arena_copy(&redactor->arena, buf_text(&repaired));
    *vec_push(&redactor->arena, &redactor->values) =
        (struct matcher_word){text, repaired.length, number};
}

int redactor_init(struct redactor *redactor, const strings *values, size_t longest_text)
{
    redactor->places = arena_alloc(&redactor->arena, values->count * sizeof *redactor->places);
    for (size_t i = 0; i < values->count; i++)
        add_value(redactor, values->items[i], i, longest_text);
    if (redactor->arena.failed)
        return fail_with(ENOMEM);
    redactor->count = values->count;
    return matcher_build(&redactor->matcher, &redactor->values);
}

/* Fills `ranges` with the runs of bytes that values cover, in order. */
static void find_ranges(const struct redactor *redactor, const char *text, struct buf *ranges)
{
    uint32_t state = 0;
    for (size_t at = 0; text[at] && !ranges->failed; at++) {
        const struct matcher_word *value = matcher_step(&redactor->matcher, &state, text[at]);
        if (!value)
            continue;
        struct covered_range range = {at + 1 - value->length, at + 1};
        while (ranges->length > 0) {
            struct covered_range last;
            memcpy(&last, ranges->data + ranges->length - sizeof last, sizeof last);
            if (last.end <= range.start)
                break;
            range.start = smaller(range.start, last.start);
            buf_truncate(ranges, ranges->length - sizeof last);
        }
        buf_add(ranges, &range, sizeof range);
    }
}

static void note_place(const struct redactor *redactor, struct redacted_places *places,
                       const char *place, size_t offset)
{
    if (places->last_marker == redactor->markers)
        return;
    if (places->last_text == redactor->texts)
        buf_printf(&places->json, ",%zu", offset);
    else if (places->last_text)
        buf_printf(&places->json, "],\"%s\":[%zu", place, offset);
    else
        buf_printf(&places->json, "\"%s\":[%zu", place, offset);
    places->last_text = redactor->texts;
    places->last_marker = redactor->markers;
}

static void add_marker(struct redactor *redactor, const char *place, const char *text,
                       struct covered_range range, struct buf *out)
{
    uint32_t state = 0;
    redactor->markers++;
    for (size_t at = range.start; at < range.end; at++) {
        const struct matcher_word *value = matcher_step(&redactor->matcher, &state, text[at]);
        if (value)
            note_place(redactor, &redactor->places[value->number], place, out->length);
    }
    buf_puts(out, MARKER);
}

void redactor_apply(struct redactor *redactor, const char *place, const char *text, struct buf *out)
{
    cleanup_buf struct buf ranges = {0};
    find_ranges(redactor, text, &ranges);
    if (ranges.failed) {
        out->failed = true;
        return;
    }
    redactor->texts++;
    size_t copied = 0;
    for (size_t at = 0; at < ranges.length; at += sizeof(struct covered_range)) {
        struct covered_range range;
        memcpy(&range, ranges.data + at, sizeof range);
        buf_add(out, text + copied, range.start - copied);
        add_marker(redactor, place, text, range, out);
        copied = range.end;
    }
    buf_puts(out, text + copied);
}

bool redactor_found(const struct redactor *redactor, size_t value)
{
    return redactor->places[value].last_text != 0;
}

void redactor_list_places(const struct redactor *redactor, size_t value, struct buf *out)
{
    const struct buf *json = &redactor->places[value].json;
    if (json->failed)
        out->failed = true;
    buf_printf(out, "{%s]}", buf_text(json));
}

void redactor_free(struct redactor *redactor)
{
    for (size_t i = 0; i < redactor->count; i++)
        buf_free(&redactor->places[i].json);
    matcher_free(&redactor->matcher);
    arena_free(&redactor->arena);
}
