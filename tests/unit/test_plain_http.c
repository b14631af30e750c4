/* What a proxy that gives no tunnel is sent, and what the command gets of its reply. */
#include "relay/plain_reply.h"
#include "relay/plain_request.h"
#include "unit.h"

#define START "http://a.test:81/p HTTP/1.1\r\nHost: a.test:81\r\n"
#define OWN "Proxy-Authorization: Basic c2VjcmV0\r\nConnection: close\r\n"
#define POST "POST /p HTTP/1.1\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define SECOND_REQUEST "GET http://b.test/ HTTP/1.1\r\n\r\n"

/* Feeds the text in pieces of random sizes. Returns false if it is refused. */
static bool translate(const char *text, size_t size, struct buf *out)
{
    static const struct proxy proxy = {.credentials = "c2VjcmV0"};
    struct plain_request request = {.proxy = &proxy, .host = "a.test", .port = 81};
    size_t arrived = 0;
    size_t done = 0;
    for (;;) {
        ssize_t taken = request_translate(&request, text + done, arrived - done, out);
        if (taken < 0)
            return false;
        done += (size_t)taken;
        if (taken > 0)
            continue;
        if (arrived == size)
            return true;
        arrived = smaller(arrived + 1 + chance(30), size);
    }
}

static const struct {
    const char *sent, *passed;
} requests[] = {
    {"GET /p HTTP/1.1\nHost: b.test\nConnection: keep-alive\nproxy-x: 1\nA:  b \n\n" SECOND_REQUEST,
     "GET " START "A: b\r\n" OWN "\r\n"},
    {POST "content-length: 003\r\n\r\nabc" SECOND_REQUEST,
     "POST " START OWN "Content-Length: 3\r\n\r\nabc"},
    {POST CHUNKED "0A\r\n0123456789\r\n0\r\n\r\n" SECOND_REQUEST,
     "POST " START OWN CHUNKED "a\r\n0123456789\r\n0\r\n\r\n"},
};

TEST(a_proxy_gets_one_request_for_the_allowed_host_however_it_is_split)
{
    for (int round = 0; round < 3000; round++) {
        cleanup_buf struct buf out = {0};
        size_t which = chance(COUNT(requests));
        expect(translate(requests[which].sent, strlen(requests[which].sent), &out), "%zu", which);
        expect(equal(buf_text(&out), requests[which].passed), "%s", buf_text(&out));
    }
}

TEST(a_request_that_a_proxy_could_read_differently_is_refused)
{
    const char *const *texts = WORDS(
        "CONNECT b.test:443 HTTP/1.1\r\n\r\n", "TRACE /p HTTP/1.1\r\n\r\n", SECOND_REQUEST,
        "GET @b.test/ HTTP/1.1\r\n\r\n", "GET /p x HTTP/1.1\r\n\r\n", "GET /p\r\n\r\n",
        "SSH-2.0-x\r\n", "GET /p HTTP/1.1\r\nContent-Length: 1\r\n\r\nx",
        "POST /p HTTP/1.0\r\n" CHUNKED, POST "Content-Length: 1\r\n" CHUNKED,
        POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", POST "Content-Length: +1\r\n\r\n",
        POST "Content-Length : 1\r\n\r\n", POST "A: b\r\n c: d\r\n\r\n",
        POST "A: b\rContent-Length: 1\r\n\r\n", POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST CHUNKED "1;x\r\n", POST CHUNKED "100000000\r\n", POST CHUNKED "1\r\nab\r\n",
        POST CHUNKED "0\r\nA: b\r\n\r\n");
    for (const char *const *text = texts; *text; text++) {
        cleanup_buf struct buf out = {0};
        ck_assert_msg(!translate(*text, strlen(*text), &out), "%s", *text);
    }
}

TEST(a_damaged_request_goes_to_no_other_host)
{
    for (int round = 0; round < 20000; round++) {
        cleanup_buf struct buf out = {0};
        const char *sent = requests[chance(COUNT(requests))].sent;
        size_t size = strlen(sent);
        cleanup_free char *damaged = mutate(sent, &size);
        if (translate(damaged, size, &out) && out.length > 0)
            expect(after(strchr(out.data, ' '), " http://a.test:81/"), "%s", out.data);
    }
}

static void expect_reply(bool has_password, const char *said, const char *passed)
{
    cleanup_buf struct buf out = {0};
    struct plain_reply reply = {.has_password = has_password};
    while (*said) {
        ssize_t taken = reply_translate(&reply, said, strlen(said), &out);
        ck_assert_int_gt(taken, 0);
        said += taken;
    }
    ck_assert_str_eq(buf_text(&out), passed);
}

TEST(an_error_page_is_withheld_only_if_it_could_quote_the_password)
{
    const char *error = "HTTP/1.1 503 No\r\nContent-Length: 4\r\nProxy-Authenticate: x\r\n\r\npage";
    expect_reply(true, error, "HTTP/1.1 503 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    expect_reply(false, error,
                 "HTTP/1.1 503 No\r\nContent-Length: 4\r\nConnection: close\r\n\r\npage");
    expect_reply(true,
                 "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\npage",
                 "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n\r\npage");
}
