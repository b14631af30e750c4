/* The fuzz target for the readers of HTTP, paths, pushes, compressed bodies and WebSocket frames.
 */
#include "requests.h"

#include "config.h"

#if SBX_HAVE_INTERCEPTION
#include "common/network/request_path.h"
#include "relay/intercept/compression.h"
#include "relay/intercept/message_reader.h"
#include "relay/intercept/push_commands.h"
#include "relay/intercept/ranges.h"
#include "relay/intercept/websocket.h"

#define require(condition) ((condition) ? (void)0 : abort())

/* Writes down each part of each message, up to the first that is malformed. */
static bool read_messages(enum http_parser_type type, struct slice rest, size_t step,
                          struct buf *out)
{
    struct message_reader reader = {0};
    enum message_part part = PART_NONE;
    message_reader_reset(&reader, type);
    while (rest.size && part != PART_MALFORMED) {
        struct slice piece = {rest.data, smaller(step, rest.size)};
        slice_skip(&rest, piece.size);
        while (piece.size && part != PART_MALFORMED) {
            part = message_reader_next(&reader, &piece);
            if (part == PART_HEAD) {
                require(!strpbrk(reader.head.first_line, "\r\n"));
                buf_printf(out, "[%s]", reader.head.first_line);
                each (field, reader.head.fields) {
                    require(!strpbrk(field->name, "\r\n: ") && !strpbrk(field->value, "\r\n"));
                    field_write(field, out);
                }
            }
            if (part == PART_BODY)
                buf_add(out, reader.body.data, reader.body.size);
            if (part == PART_END)
                message_reader_reset(&reader, type);
        }
    }
    message_reader_free(&reader);
    return part != PART_MALFORMED;
}

/* Messages that are taken read the same however they are split. */
static void check_messages(enum http_parser_type type, struct slice input)
{
    cleanup_buf struct buf whole = {0};
    cleanup_buf struct buf split = {0};
    bool is_taken_whole = read_messages(type, input, SIZE_MAX, &whole);
    bool is_taken_split = read_messages(type, input, 1 + input.size % 5, &split);
    if (is_taken_whole && is_taken_split)
        require(whole.length == split.length &&
                memcmp(buf_text(&whole), buf_text(&split), whole.length) == 0);
}

static void check_path(const char *target)
{
    cleanup_arena struct arena arena = {0};
    const char *path = arena_slice(&arena, target, strcspn(target, "?"));
    if (!request_path_is_plain(target, false))
        return;
    for (const char *const *part =
             WORDS("/../", "/./", "//", "/%2e%2e/", "%25", "%5c", "\\", ";", " ");
         *part; part++)
        require(!strcasestr(path, *part));
    require(pattern_matches(target, target) && pattern_matches("/*", target));
}

/* Up to the flush, an allowed push names no ref but the rule's. */
static void check_push(struct slice input)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf ref = {0};
    request_rules rules = {0};
    struct request_facts request = {.far = {"a.test", {.port = 443}},
                                    .method = "POST",
                                    .target = "/r.git/git-receive-pack",
                                    .over_tls = true};
    struct buf body = {.data = (char *)input.data, .length = input.size};
    size_t checked = 0;
    require(request_rules_add_push(&arena, &rules, "a.test/r:agent/*", NULL) == 0);
    if (push_judge(&rules, &request, &body, &checked, &ref) == REQUEST_ALLOWED)
        for (size_t at = 0; at < checked;
             at += strtoul(arena_slice(&arena, input.data + at, 4), NULL, 16))
            require(after(input.data + at + 4, "shallow ") ||
                    strstr(input.data + at, " refs/heads/agent/"));
    (void)request_rules_add_http(&arena, &rules, input.data, NULL);
    (void)request_rules_add_push(&arena, &rules, input.data, NULL);
    (void)request_rules_judge(&rules, &request);
}

static void check_frames_and_packing(struct slice input)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf out = {0};
    struct secret secret = {.value = "SECRETSECRET", .placeholder = "0123456789ab"};
    struct frame_scrubber frames = {0};
    struct unpacker unpacker = {0};
    struct scrub_list list;
    struct slice packed = input;
    char room[UNPACKED_MAX];
    require(scrub_list_make(&arena, &(secret_list){&secret, 1}, &list) == 0);
    (void)frames_scrub(&frames, &list, &input, &out);
    frames_free(&frames);
    while ((packed.size || unpacker.may_have_more) && unpacker_take(&unpacker, &packed, room) >= 0)
        continue;
    unpacker_free(&unpacker);
}

/* The input is a Range, a line's end, and a Content-Range. */
static void check_ranges(const char *data)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf fields = {0};
    struct byte_range range = range_parse_field(arena_slice(&arena, data, strcspn(data, "\n")));
    struct range_cut cut;
    if (!range.is_set || !strchr(data, '\n') ||
        range_plan_cut(&range, 40, strchr(data, '\n') + 1, &cut, &fields) < 0)
        return;
    require(range.is_suffix || cut.to_skip >= smaller(range.first, 40));
    require(!cut.to_keep || cut.to_keep - 1 <= range.last - range.first);
}

void fuzz_requests(const char *data, size_t size)
{
    struct slice input = {data, size};
    if (!zlib_library.inflate)
        require(libraries_load() == 0);
    check_messages(HTTP_REQUEST, input);
    check_messages(HTTP_RESPONSE, input);
    check_path(data);
    check_ranges(data);
    check_push(input);
    check_frames_and_packing(input);
}
#else
void fuzz_requests(const char *data, size_t size)
{
    (void)data;
    (void)size;
}
#endif
