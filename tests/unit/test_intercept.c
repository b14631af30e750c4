/* Properties of what reads requests, and of what takes secrets out of responses. */
#include "../fuzz/requests.h"
#include "common/base/base64.h"
#include "common/base/file.h"
#include "relay/intercept/websocket.h"
#include "unit.h"

#define VALUE "ghp_Abc/def+123456"
#define PLACEHOLDER "ghp_00112233445566"

static struct scrub_list list_for_value(struct arena *arena)
{
    struct secret secret = {.value = VALUE, .placeholder = PLACEHOLDER};
    struct scrub_list list;
    ck_assert_int_eq(scrub_list_make(arena, &(secret_list){&secret, 1}, &list), 0);
    return list;
}

/* The same random text twice: with the value, and with the placeholder. */
static void make_texts(struct buf *echoed, struct buf *expected)
{
    static const char *const fillers[] = {"ghp_Abc", "\n", " ", "g", "ghp_Abc/def+12345", "\xff"};
    for (uint64_t count = 1 + chance(40); count; count--) {
        const char *filler = chance(3) ? fillers[chance(COUNT(fillers))] : NULL;
        buf_puts(echoed, text_or(filler, VALUE));
        buf_puts(expected, text_or(filler, PLACEHOLDER));
    }
}

TEST(a_value_is_replaced_however_the_stream_is_split)
{
    cleanup_arena struct arena arena = {0};
    struct scrub_list list = list_for_value(&arena);
    for (int round = 0; round < 3000; round++) {
        cleanup_buf struct buf echoed = {0}, expected = {0}, held = {0}, out = {0};
        make_texts(&echoed, &expected);
        for (size_t at = 0, size = 0; at < echoed.length; at += size) {
            size = smaller(1 + chance(25), echoed.length - at);
            size_t ready = scrub_add(&list, &held, echoed.data + at, size);
            buf_add(&out, held.data, ready);
            buf_drop(&held, ready);
            ck_assert(echoed.data[at + size - 1] != '\n' || held.length == 0);
        }
        buf_puts(&out, buf_text(&held));
        ck_assert_str_eq(buf_text(&out), buf_text(&expected));
    }
}

TEST(a_right_guess_is_held_back_no_longer_than_a_wrong_one)
{
    cleanup_arena struct arena arena = {0};
    struct scrub_list list = list_for_value(&arena);
    cleanup_buf struct buf right = {0}, wrong = {0};
    ck_assert_uint_eq(scrub_add(&list, &right, "x ghp_Ab", 8),
                      scrub_add(&list, &wrong, "x ghp_Zz", 8));
}

TEST(a_value_is_found_at_every_place_in_base64)
{
    cleanup_arena struct arena arena = {0};
    struct scrub_list list = list_for_value(&arena);
    for (int before = 0; before < 6; before++) {
        cleanup_buf struct buf encoded = {0}, decoded = {0};
        const char *login = arena_printf(&arena, "%.*s" VALUE, before, "users:");
        ck_assert_int_eq(base64_encode(login, strlen(login), &encoded, NULL), 0);
        scrub_in_place(&list, encoded.data, encoded.length);
        (void)base64_decode(encoded.data, encoded.length / 4 * 4 - 4, &decoded, NULL);
        ck_assert_ptr_nonnull(strstr(buf_text(&decoded), "hp_0011223344"));
    }
}

/* Joins the payloads of the frames that carry data. All are shorter than 65,536 bytes. */
static void join_frames(const struct buf *frames, struct buf *out)
{
    const uint8_t *at = (const uint8_t *)frames->data;
    while (at < (const uint8_t *)frames->data + frames->length) {
        size_t head = at[1] < 126 ? 2 : 4;
        size_t size = head == 2 ? at[1] : (size_t)(at[2] << 8 | at[3]);
        if (!(at[0] & 8))
            buf_add(out, at + head, size);
        at += head + size;
    }
}

TEST(a_value_is_replaced_however_a_message_is_fragmented)
{
    cleanup_arena struct arena arena = {0};
    struct scrub_list list = list_for_value(&arena);
    for (int round = 0; round < 3000; round++) {
        cleanup_buf struct buf echoed = {0}, expected = {0}, sent = {0}, out = {0}, joined = {0};
        struct frame_scrubber frames = {0};
        make_texts(&echoed, &expected);
        for (size_t at = 0, size = 0; at < echoed.length; at += size) {
            size = smaller(chance(126), echoed.length - at);
            if (!chance(4))
                buf_puts(&sent, "\x89\x02hi");
            buf_add(&sent, (uint8_t[]){at + size == echoed.length ? 0x80 : 0, (uint8_t)size}, 2);
            buf_add(&sent, echoed.data + at, size);
        }
        for (size_t at = 0, size = 0; at < sent.length; at += size) {
            size = smaller(1 + chance(40), sent.length - at);
            ck_assert_int_eq(
                frames_scrub(&frames, &list, &(struct slice){sent.data + at, size}, &out), 0);
        }
        frames_free(&frames);
        join_frames(&out, &joined);
        ck_assert_str_eq(buf_text(&joined), buf_text(&expected));
    }
}

TEST(damaged_requests_responses_and_pushes_break_no_promise)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int corpus = open(SOURCE_DIR "/tests/fuzz/corpus/requests", O_PATH | O_CLOEXEC);
    strings names = {0};
    ck_assert_int_eq(dir_names(&arena, corpus, ".", &names), 0);
    ck_assert_uint_ge(names.count, 7);
    each (name, names) {
        cleanup_buf struct buf seed = {0};
        ck_assert_int_eq(file_read(corpus, *name, &seed, MIB), 0);
        for (int round = 0; round < 2000; round++) {
            size_t size = seed.length;
            cleanup_free char *damaged = mutate(seed.data, &size);
            fuzz_requests(damaged, size);
        }
    }
}
