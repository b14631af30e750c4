/* Reads a page of lines from a kept output, in memory that does not grow with it. */
#include "caller/run/capture_parts.h"
#include "caller/run/kept_output.h"
#include "common/base/error.h"

#include <inttypes.h>

enum {
    LINE_SIZE_MAX = 4096, /* A longer line counts as several, so that all of it can be read. */
    NUMBER_SIZE = 24,     /* Room for a line's number and its newline. */
    SEARCH_SIZE_MAX = 1024,
    READ_SIZE = 256 * 1024
};

struct line_source {
    int fd;
    off_t offset;
    bool has_ended;
    size_t line_max;
    struct buf held;
    size_t at; /* Where the next line starts in `held`. */
};

struct page_request {
    const char *search; /* Or NULL. */
    size_t search_size;
    uint64_t first, count;
    size_t size_max;
};

/* Afterwards a whole line, and as much again as a search needs, is held if the file has that. */
static int read_ahead(struct line_source *source)
{
    while (!source->has_ended &&
           source->held.length - source->at < LINE_SIZE_MAX + SEARCH_SIZE_MAX) {
        buf_drop(&source->held, source->at);
        source->at = 0;
        char *room = buf_reserve(&source->held, READ_SIZE);
        if (!room)
            return fail_with(ENOMEM);
        ssize_t got = TEMP_FAILURE_RETRY(pread(source->fd, room, READ_SIZE, source->offset));
        if (got < 0)
            return -1;
        buf_commit(&source->held, (size_t)got);
        source->offset += got;
        source->has_ended = got == 0;
    }
    return 0;
}

static size_t next_line_size(const struct line_source *source)
{
    const char *line = source->held.data + source->at;
    size_t left = source->held.length - source->at;
    const char *newline = memchr(line, '\n', smaller(left, source->line_max));
    if (newline)
        return (size_t)(newline + 1 - line);
    if (left <= source->line_max)
        return left;
    return source->line_max - partial_character_length(line, source->line_max);
}

/* A match belongs to the line in which it starts. Returns how much to show of it, or 0. */
static size_t matching_size(const struct line_source *source, size_t size,
                            const struct page_request *request)
{
    const char *line = source->held.data + source->at;
    size_t reach = smaller(size + request->search_size - 1, source->held.length - source->at);
    const char *match = memmem(line, reach, request->search, request->search_size);
    if (!match)
        return 0;
    return larger(size, (size_t)(match - line) + request->search_size);
}

/* Returns false if the page has no room for it. The first line always has. */
static bool add_line(const struct page_request *request, const char *line, size_t size,
                     sbx_output_page *page, struct buf *text)
{
    bool is_full =
        page->count == request->count || text->length + size + NUMBER_SIZE > request->size_max;
    if (page->count && is_full)
        return false;
    if (request->search)
        buf_printf(text, "%" PRIu64 ":", page->lines);
    buf_add(text, line, size);
    if (request->search && line[size - 1] != '\n')
        buf_puts(text, "\n");
    page->count++;
    return true;
}

static void take_line(const struct line_source *source, size_t size,
                      const struct page_request *request, sbx_output_page *page, struct buf *text)
{
    page->lines++;
    if (page->lines < request->first || page->next)
        return;
    if (request->search)
        size = matching_size(source, size, request);
    if (size && !add_line(request, source->held.data + source->at, size, page, text))
        page->next = page->lines;
}

static int fill_page(struct line_source *source, const struct page_request *request,
                     sbx_output_page *page, struct buf *text)
{
    for (;;) {
        if (read_ahead(source) < 0)
            return -1;
        if (source->at == source->held.length)
            return 0;
        size_t size = next_line_size(source);
        take_line(source, size, request, page, text);
        source->at += size;
    }
}

static int read_page(sbx_outputs *outputs, uint64_t id, const struct page_request *request,
                     sbx_output_page *page, struct buf *text, sbx_error **err)
{
    if (request->search_size > SEARCH_SIZE_MAX)
        return fail(err, EINVAL, "the text to search for may have at most %d bytes",
                    SEARCH_SIZE_MAX);
    if (request->size_max < 2 * NUMBER_SIZE)
        return fail(err, EINVAL, "a page needs at least %d bytes", 2 * NUMBER_SIZE);
    cleanup_fd int fd = outputs_open(outputs, id, &page->is_whole);
    if (fd < 0 && errno == ENOENT)
        return fail(err, ENOENT, "that output is not kept: newer ones have taken its room");
    if (fd < 0)
        return fail_errno(err, "cannot read the kept output");
    struct line_source source = {
        .fd = fd, .line_max = smaller(LINE_SIZE_MAX, request->size_max - NUMBER_SIZE)};
    int result = fill_page(&source, request, page, text);
    if (result < 0)
        error_set_errno(err, "cannot read the kept output");
    buf_free(&source.held);
    return result;
}

char *sbx_outputs_read(sbx_outputs *outputs, uint64_t id, const char *search, uint64_t first,
                       uint64_t count, size_t size_max, sbx_output_page *page, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    struct page_request request = {.first = first, .count = count, .size_max = size_max};
    if (search && *search) {
        request.search = search;
        request.search_size = strlen(search);
    }
    *page = (sbx_output_page){0};
    if (read_page(outputs, id, &request, page, &text, err) < 0)
        return NULL;
    char *taken = buf_take(&text);
    if (!taken)
        error_set(err, ENOMEM, "out of memory");
    return taken;
}
