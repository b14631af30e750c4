/* Widens a Range, and narrows what comes back. */
#include "relay/intercept/ranges.h"

#include <inttypes.h>

/* No sum of such numbers overflows. */
enum { DIGITS_MAX = 18 };
#define TO_THE_END UINT64_MAX

/* Moves *text past a number. Returns false if there is none. */
static bool take_number(const char **text, uint64_t *number)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > DIGITS_MAX)
        return false;
    *number = strtoull(*text, NULL, 10);
    *text += digits;
    return true;
}

static bool take_text(const char **text, const char *expected)
{
    if (strncasecmp(*text, expected, strlen(expected)) != 0)
        return false;
    *text += strlen(expected);
    return true;
}

struct byte_range range_parse_field(const char *value)
{
    struct byte_range range = {.last = TO_THE_END};
    if (!value || !take_text(&value, "bytes="))
        return range;
    range.is_suffix = !take_number(&value, &range.first);
    if (!take_text(&value, "-"))
        return range;
    bool has_last = take_number(&value, &range.last);
    range.is_set = !*value && (has_last || !range.is_suffix) && range.first <= range.last;
    return range;
}

void range_write_wider(const struct byte_range *range, uint64_t margin, struct buf *out)
{
    buf_puts(out, "Range: bytes=");
    if (!range->is_suffix)
        buf_printf(out, "%" PRIu64, range->first - smaller(range->first, margin));
    buf_puts(out, "-");
    if (range->last != TO_THE_END)
        buf_printf(out, "%" PRIu64, range->last + margin);
    buf_puts(out, "\r\n");
}

/* What a server has sent: "bytes FIRST-LAST/TOTAL", where the total may be "*". */
struct sent_range {
    uint64_t first, last, total;
    const char *total_text;
};

static bool parse_sent(const char *text, struct sent_range *sent)
{
    if (!text || !take_text(&text, "bytes ") || !take_number(&text, &sent->first))
        return false;
    if (!take_text(&text, "-") || !take_number(&text, &sent->last) || !take_text(&text, "/"))
        return false;
    sent->total_text = text;
    if (!take_number(&text, &sent->total))
        sent->total = sent->last + 1;
    return sent->first <= sent->last;
}

int range_plan_cut(const struct byte_range *range, uint64_t margin, const char *content_range,
                   struct range_cut *cut, struct buf *fields)
{
    struct sent_range sent;
    if (!parse_sent(content_range, &sent))
        return -1;
    uint64_t first = range->first;
    uint64_t last = smaller(range->last, sent.last);
    if (range->is_suffix) {
        first = sent.last + 1 - smaller(range->last, sent.last + 1);
        last = sent.last;
    }
    if (sent.first > first - smaller(first, margin))
        return -1;
    *cut = (struct range_cut){.is_set = true, .to_skip = first - sent.first};
    if (first > last) {
        buf_printf(fields, "Content-Range: bytes */%s\r\nContent-Length: 0\r\n", sent.total_text);
        return 0;
    }
    /* A server may send less than was asked for. The command then gets less too, and asks again. */
    if (sent.last + 1 < sent.total && sent.last < last + margin) {
        if (sent.last < first + margin)
            return -1;
        last = sent.last - margin;
    }
    cut->to_keep = last - first + 1;
    buf_printf(fields,
               "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%s\r\nContent-Length: %" PRIu64 "\r\n",
               first, last, sent.total_text, cut->to_keep);
    return 0;
}

struct slice range_cut_apply(struct range_cut *cut, struct slice data)
{
    size_t skipped = smaller(cut->to_skip, data.size);
    slice_skip(&data, skipped);
    cut->to_skip -= skipped;
    data.size = smaller(cut->to_keep, data.size);
    cut->to_keep -= data.size;
    return data;
}
