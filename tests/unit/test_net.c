/* The allow-list, and the readers of DNS, TLS and HTTP. */
#include "common/network/proxy.h"
#include "relay/dns.h"
#include "relay/hello.h"
#include "relay/record_rules.h"
#include "unit.h"

static struct address address(const char *text)
{
    struct address parsed;
    ck_assert_msg(address_parse(text, &parsed), "%s", text);
    return parsed;
}

static bool is_public(const char *text)
{
    struct address parsed = address(text);
    return address_is_public(&parsed);
}

TEST(forbidden_addresses_are_forbidden_in_every_mapping)
{
    cleanup_arena struct arena arena = {0};
    for (const char *const *ipv4 = WORDS(
             "127.0.0.1", "0.0.0.0", "10.1.2.3", "172.31.255.255", "192.168.0.1", "169.254.169.254",
             "100.100.100.200", "168.63.129.16", "192.0.0.192", "224.0.0.1", "255.255.255.255");
         *ipv4; ipv4++) {
        struct address parsed = address(*ipv4);
        const uint8_t *bytes = parsed.bytes + 12;
        for (const char *const *prefix =
                 WORDS("", "::ffff:", "::", "64:ff9b::", "64:ff9b:1::", "::ffff:0:");
             *prefix; prefix++)
            ck_assert_msg(!is_public(arena_printf(&arena, "%s%s", *prefix, *ipv4)), "%s%s", *prefix,
                          *ipv4);
        ck_assert(!is_public(arena_printf(&arena, "2002:%02x%02x:%02x%02x::1", bytes[0], bytes[1],
                                          bytes[2], bytes[3])));
    }
    for (const char *const *ipv6 =
             WORDS("::", "::1", "fe80::1", "fd00:ec2::254", "ff02::1", "2001::1");
         *ipv6; ipv6++)
        ck_assert_msg(!is_public(*ipv6), "%s", *ipv6);
    for (const char *const *text =
             WORDS("192.0.2.1", "198.51.100.7", "203.0.113.9", "172.32.0.1", "2001:db8::1");
         *text; text++)
        ck_assert_msg(is_public(*text), "%s", *text);
}

TEST(rules_match_what_they_name_and_no_more)
{
    cleanup_arena struct arena arena = {0};
    host_rules rules = {0};
    for (const char *const *text =
             WORDS("Example.org.", "*.a.test:22", "0.0.0.0/0:81", "10.1.0.0/16:82",
                   "[2001:db8::1]:83", "@npm", "@pypi", "@crates", "@go", "@github", "@debian");
         *text; text++)
        ck_assert_int_eq(rules_add(&arena, &rules, *text, NULL), 0);
    ck_assert(rules_allow_name(&rules, "example.org", 443) &&
              rules_allow_name(&rules, "x.y.a.test", 22));
    ck_assert(!rules_allow_name(&rules, "example.org", 22) &&
              !rules_allow_name(&rules, "a.example.org", 80));
    ck_assert(!rules_allow_name(&rules, "a.test", 22) && !rules_allow_name(&rules, "xa.test", 22));
    ck_assert(rules_allow_address(&rules, &(struct endpoint){address("192.0.2.1"), 81}));
    ck_assert(!rules_allow_address(&rules, &(struct endpoint){address("169.254.169.254"), 81}));
    ck_assert(rules_allow_address(&rules, &(struct endpoint){address("10.1.9.9"), 82}));
    ck_assert(!rules_allow_address(&rules, &(struct endpoint){address("10.2.9.9"), 82}));
    ck_assert(rules_allow_address(&rules, &(struct endpoint){address("2001:db8::1"), 83}));
    for (const char *const *text =
             WORDS("*", "a..b", "https://a.test", "a.test:0", "127.1", "0x7f000001", "2130706433",
                   "localhost", "1.2.3.4/33", "@nope", "a.*.test", ":80");
         *text; text++)
        ck_assert_msg(rules_add(&arena, &rules, *text, NULL) < 0, "%s", *text);
}

static bool set_allows(const char *set, const char *name)
{
    cleanup_arena struct arena arena = {0};
    host_rules rules = {0};
    ck_assert_int_eq(rules_add(&arena, &rules, set, NULL), 0);
    return rules_allow_name(&rules, name, 443);
}

TEST(storage_that_takes_anybodys_uploads_has_a_set_of_its_own)
{
    ck_assert(set_allows("@npm", "repo.yarnpkg.com"));
    ck_assert(set_allows("@github", "github-cloud.githubusercontent.com"));
    ck_assert(set_allows("@github", "lfs.github.com"));
    ck_assert(!set_allows("@github", "github-cloud.s3.amazonaws.com"));
    ck_assert(set_allows("@github-lfs-upload", "github-cloud.s3.amazonaws.com"));
    ck_assert(!set_allows("@go", "storage.googleapis.com"));
    ck_assert(set_allows("@go-storage", "storage.googleapis.com"));
}

TEST(proxy_settings_are_read_as_curl_does)
{
    cleanup_arena struct arena arena = {0};
    struct proxy proxy;
    ck_assert_int_eq(proxy_parse(&arena, "http://me:p%40ss@[::1]:3128/",
                                 "a.test, .b.test,10.0.0.0/8", &proxy, NULL),
                     0);
    ck_assert(equal(proxy.host, "::1") && proxy.port == 3128 &&
              equal(proxy.credentials, "bWU6cEBzcw=="));
    ck_assert(!proxy_applies(&proxy, "x.a.test", 1) && !proxy_applies(&proxy, "b.test", 1) &&
              !proxy_applies(&proxy, "10.1.1.1", 1));
    ck_assert(proxy_applies(&proxy, "xa.test", 1));
    ck_assert_int_lt(proxy_parse(&arena, "socks5://a", NULL, &proxy, NULL), 0);
}

static const char *random_name(struct arena *arena, struct buf *labels)
{
    const char *name = "";
    for (uint64_t left = 1 + chance(4); left; left--) {
        char label[64] = "";
        size_t length = 1 + chance(50);
        for (size_t i = 0; i < length; i++)
            label[i] = "abcxyz019-"[chance(10)];
        buf_printf(labels, "%c%s", (int)length, label);
        name = arena_printf(arena, "%s%s%s", name, *name ? "." : "", label);
    }
    return name;
}

TEST(a_query_gives_its_name_back_and_a_damaged_one_does_no_harm)
{
    for (int round = 0; round < 20000; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf query = {0};
        struct dns_question question;
        struct address answer = {{[15] = 7}};
        uint8_t packet[DNS_PACKET_MAX];
        buf_add(&query, "id\1\0\0\1\0\0\0\0\0\0", 12);
        const char *name = random_name(&arena, &query);
        buf_add(&query, "\0\0\1\0\1", 5);
        expect(dns_parse((uint8_t *)query.data, query.length, &question) &&
                   equal(question.name, name),
               "%s", name);
        memcpy(packet, query.data, query.length);
        expect(packet[dns_answer(packet, &question, &answer) - 1] == 7, "%s", name);
        expect(!dns_parse((uint8_t *)query.data, chance(query.length), &question), "a cut query");

        size_t size = query.length;
        cleanup_free char *damaged = mutate(query.data, &size);
        if (dns_parse((uint8_t *)damaged, size, &question))
            expect(question.length <= size &&
                       !question.name[strspn(question.name,
                                             "abcdefghijklmnopqrstuvwxyz0123456789-_.?")],
                   "damaged");
    }
}

TEST(a_question_leaves_only_if_a_command_chose_no_part_of_it)
{
    static const struct {
        struct dns_question question;
        const char *host;
        bool leaves;
    } cases[] = {
        {{"a.test", true, DNS_TYPE_TXT}, "a.test", true},
        {{"_mongodb._tcp.a.test", true, DNS_TYPE_SRV}, "a.test", true},
        {{"a.test", true, DNS_TYPE_A}, "a.test", false},
        {{"_http._tcp.a.test", true, DNS_TYPE_SRV}, "a.test", false},
        {{"_data._tcp.a.test", true, DNS_TYPE_SRV}, "a.test", false},
        {{"_mongodb._data.a.test", true, DNS_TYPE_SRV}, "a.test", false},
        {{"_mongodb._tcp.data.a.test", true, DNS_TYPE_SRV}, "data.a.test", false},
        {{"_mongodb._tcp._data.a.test", true, DNS_TYPE_SRV}, "_data.a.test", false},
        {{"_data._tcp.a.test", true, DNS_TYPE_TXT}, "_data._tcp.a.test", false},
        {{"data.a.test", true, DNS_TYPE_TXT}, "data.a.test", false},
    };
    cleanup_arena struct arena arena = {0};
    host_rules rules = {0};
    ck_assert_int_eq(rules_add(&arena, &rules, "a.test:27017", NULL), 0);
    ck_assert_int_eq(rules_add(&arena, &rules, "*.a.test", NULL), 0);
    for (size_t i = 0; i < COUNT(cases); i++) {
        ck_assert_str_eq(question_host(&cases[i].question), cases[i].host);
        ck_assert_msg(question_may_leave(&rules, &cases[i].question) == cases[i].leaves, "case %zu",
                      i);
    }
}

TEST(only_whole_answers_of_a_name_server_are_passed_on)
{
#define QUESTION "\1a\4test\0\0\20\0\1"
#define RECORD "\300\14\0\20\0\1\0\0\0\11\0\3\2hi"
    static const char query[] = "id\1\0\0\1\0\0\0\0\0\0" QUESTION;
    static const char said[] = "ID\201\200\0\1\0\1\0\0\0\1" QUESTION RECORD RECORD;
    static const char wanted[] = "id\205\200\0\1\0\1\0\0\0\0" QUESTION RECORD;
    struct dns_question question;
    struct dns_reply reply = {.size = sizeof said - 1};
    uint8_t packet[DNS_REPLY_MAX];
    memcpy(packet, query, sizeof query);
    memcpy(reply.bytes, said, sizeof said);
    ck_assert(dns_parse(packet, sizeof query - 1, &question));
    ck_assert_uint_eq(dns_answer_from(packet, &question, &reply), sizeof wanted - 1);
    ck_assert_mem_eq(packet, wanted, sizeof wanted - 1);
    for (reply.size = 1; reply.size < sizeof wanted - 1; reply.size++) {
        ck_assert_uint_eq(dns_answer_from(packet, &question, &reply), question.length);
        ck_assert_uint_eq(packet[3] & 0xf, DNS_SERVER_FAILURE);
    }
    for (int round = 0; round < 20000; round++) {
        reply.size = sizeof said - 1;
        cleanup_free char *damaged = mutate(said, &reply.size);
        memcpy(reply.bytes, damaged, reply.size);
        expect(dns_answer_from(packet, &question, &reply) <= reply.size, "damaged");
    }
}

static void add_sized(struct buf *out, int width, const char *data, size_t size)
{
    while (width--)
        buf_add(out, &(char){(char)(size >> (8 * width))}, 1);
    buf_add(out, data, size);
}

/* A hello that names `name`, cut into records at random. */
static void add_hello(struct buf *out, const char *name)
{
    static const char zeros[600] = "";
    struct buf parts[5] = {0};
    buf_add(&parts[0], "\0", 1);
    add_sized(&parts[0], 2, name, strlen(name));
    add_sized(&parts[1], 2, parts[0].data, parts[0].length);
    buf_add(&parts[2], "\0\25", 2);
    add_sized(&parts[2], 2, zeros, chance(600));
    buf_add(&parts[2], "\0\0", 2);
    add_sized(&parts[2], 2, parts[1].data, parts[1].length);
    buf_add(&parts[3], zeros, 34);
    add_sized(&parts[3], 1, zeros, chance(33));
    add_sized(&parts[3], 2, zeros, 2 * chance(30));
    add_sized(&parts[3], 1, zeros, 1);
    add_sized(&parts[3], 2, parts[2].data, parts[2].length);
    buf_add(&parts[4], "\1", 1);
    add_sized(&parts[4], 3, parts[3].data, parts[3].length);
    for (size_t at = 0, size; at < parts[4].length; at += size) {
        size = smaller(1 + chance(400), parts[4].length - at);
        buf_add(out, "\26\3\1", 3);
        add_sized(out, 2, parts[4].data + at, size);
    }
    for (size_t i = 0; i < COUNT(parts); i++)
        buf_free(&parts[i]);
}

TEST(a_hello_is_judged_only_when_whole_however_it_is_cut)
{
    char other[HOST_NAME_SIZE];
    for (int round = 0; round < 5000; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf labels = {0};
        cleanup_buf struct buf hello = {0};
        const char *name = random_name(&arena, &labels);
        add_hello(&hello, name);
        const uint8_t *bytes = (uint8_t *)hello.data;
        expect(hello_inspect(bytes, hello.length, name, other) == HELLO_FINE, "%s", name);
        expect(hello_inspect(bytes, hello.length, "b.test", other) == HELLO_OTHER_HOST &&
                   equal(other, name),
               "%s", name);
        expect(hello_inspect(bytes, chance(hello.length), "b.test", other) == HELLO_INCOMPLETE,
               "%s", name);
        size_t size = hello.length;
        cleanup_free char *damaged = mutate(bytes, &size);
        hello_inspect((uint8_t *)damaged, size, name, other);
        expect(!equal(other, name), "damaged");
    }
}

TEST(an_http_request_may_name_only_its_host)
{
    static const struct {
        const char *text;
        enum hello verdict;
    } cases[] = {
        {"GET / HTTP/1.1\r\nhOST:  A.test.:80 \r\n\r\n", HELLO_FINE},
        {"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", HELLO_OTHER_HOST},
        {"GET http://a.test:1@b.test/ HTTP/1.1\r\n\r\n", HELLO_OTHER_HOST},
        {"CONNECT b.test:443 HTTP/1.1\r\n\r\n", HELLO_OTHER_HOST},
        {"\r\nPURGE / HTTP/1.0\nHost:b.test\n\n", HELLO_OTHER_HOST},
        {"GET / HTTP/1.1\r\nHost: a.test\r\n", HELLO_INCOMPLETE},
        {"GE", HELLO_UNDECIDED},
        {"PROPFIND /", HELLO_INCOMPLETE},
        {"GET /\r\n", HELLO_UNDECIDED},
        {"GET http://b.test/\r\n", HELLO_OTHER_HOST},
        {"GET b.test/://a.test HTTP/1.1\r\n\r\n", HELLO_OTHER_HOST},
        {"GET / HTTP/1.1\r\nHost: a.test\r\n .b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"GET / HTTP/1.1\r\nX: y\rHost: b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", HELLO_FINE},
        {"\5\1 GET / HTTP/1.1", HELLO_FINE},
        {"GET key\r\n", HELLO_FINE},
        {"SSH-2.0-x\r\n", HELLO_FINE},
    };
    char other[HOST_NAME_SIZE];
    for (size_t i = 0; i < COUNT(cases); i++) {
        size_t size = strlen(cases[i].text);
        ck_assert_msg(hello_inspect((const uint8_t *)cases[i].text, size, "a.test", other) ==
                          cases[i].verdict,
                      "%s", cases[i].text);
        for (int round = 0; round < 2000; round++) {
            size_t length = size;
            cleanup_free char *damaged = mutate(cases[i].text, &length);
            expect(hello_inspect((uint8_t *)damaged, length, "a.test", other) <= HELLO_OTHER_HOST &&
                       !equal(other, "a.test"),
                   "damaged");
        }
    }
}

/* Feeds a stream as the relay does, in pieces of up to `piece` bytes. Says how much was sent on. */
static enum hello judge_in_pieces(const struct buf *text, size_t piece, size_t *passed,
                                  char other[HOST_NAME_SIZE])
{
    struct hello_stream stream = {0};
    enum hello verdict = HELLO_INCOMPLETE;
    size_t arrived = 0;
    *passed = 0;
    while (arrived < text->length && verdict != HELLO_FINE && verdict != HELLO_OTHER_HOST) {
        arrived = piece ? smaller(arrived + 1 + chance(piece), text->length) : text->length;
        const uint8_t *held = (const uint8_t *)text->data + *passed;
        verdict =
            hello_judge(&stream, held, arrived - *passed, arrived == text->length, "a.test", other);
        if (verdict == HELLO_UNDECIDED) {
            hello_pass(&stream, held, arrived - *passed);
            *passed = arrived;
        }
    }
    buf_free(&stream.passed);
    return verdict;
}

static void add_one_of(struct buf *out, const char *const *words)
{
    size_t count = 1;
    while (words[count])
        count++;
    buf_puts(out, words[chance(count)]);
}

/* A request that some server takes. Returns where its Host header starts. */
static size_t add_lenient_request(struct buf *out, const char *host)
{
    const char *const *blanks = WORDS(" ", "\t", "  ", "\v", "\f", " \t", "\xa0", "\x1f");
    const char *const *ends = WORDS("\r\n", "\n");
    bool versioned = chance(5);
    add_one_of(out, WORDS("", "", "\r\n", "\n\n", " ", "\r\n\t"));
    add_one_of(out, versioned ? WORDS("GET", "PROPFIND", "get", "M-SEARCH", "x!1", "\xe9")
                              : WORDS("GET", "PROPFIND"));
    add_one_of(out, blanks);
    add_one_of(out, WORDS("/", "*", "/a?b", "http://a.test/", "HTTP://A.test:80"));
    if (versioned) {
        add_one_of(out, blanks);
        add_one_of(out, WORDS("HTTP/1.1", "HTTP/1.0", "http/1.1", "HTTP/01.1", "HTTP/2.0 "));
    }
    add_one_of(out, ends);
    add_one_of(out, WORDS("", "Accept: */*\r\n", "X: y\n z\n", "Host: a.test\r\nX: y\r\n"));
    size_t start = out->length;
    add_one_of(out, WORDS("Host:", "hOST: ", "Host :\t", "Host\t: "));
    buf_puts(out, host);
    add_one_of(out, WORDS("\r\n\r\n", "\n\n", ":80 \r\n\r\nbody", "\r\n", ""));
    return start;
}

TEST(no_split_and_no_lenient_spelling_lets_a_request_name_another_host)
{
    char other[HOST_NAME_SIZE];
    size_t passed;
    for (int round = 0; round < 20000; round++) {
        cleanup_buf struct buf for_other = {0};
        cleanup_buf struct buf own = {0};
        size_t host_at = add_lenient_request(&for_other, "b.test");
        add_lenient_request(&own, "a.test");
        expect(judge_in_pieces(&for_other, chance(12), &passed, other) == HELLO_OTHER_HOST &&
                   equal(other, "b.test") && passed <= host_at,
               "%s", for_other.data);
        enum hello verdict = judge_in_pieces(&own, chance(12), &passed, other);
        expect(verdict == HELLO_FINE || passed == own.length, "%s", own.data);
    }
}

TEST(the_verdict_on_any_bytes_does_not_depend_on_how_they_are_split)
{
    char whole_name[HOST_NAME_SIZE], split_name[HOST_NAME_SIZE];
    size_t passed, refused = 0;
    for (int round = 0; round < 30000; round++) {
        cleanup_buf struct buf sound = {0};
        cleanup_buf struct buf text = {0};
        const char *host = chance(2) ? "a.test" : "b.test";
        if (chance(8))
            add_lenient_request(&sound, host);
        else
            add_hello(&sound, host);
        size_t size = sound.length;
        cleanup_free char *damaged = mutate(sound.data, &size);
        if (!size)
            continue;
        buf_add(&text, damaged, size);
        enum hello whole = judge_in_pieces(&text, 0, &passed, whole_name);
        enum hello split = judge_in_pieces(&text, 1 + chance(9), &passed, split_name);
        expect(whole == split && equal(whole_name, split_name), "%s", text.data);
        expect(!whole_name[strspn(whole_name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")], "%s",
               whole_name);
        refused += whole == HELLO_OTHER_HOST;
    }
    ck_assert(refused > 5000 && refused < 25000);
}

TEST(a_first_line_of_any_length_is_refused_only_if_it_is_a_request)
{
    static const struct {
        const char *before, *filling, *after;
        enum hello verdict;
    } cases[] = {
        {"", "x", " / HTTP/1.1\r\nHost: b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"purge /", "x", "\thttp/1.1\r\nHost: b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"GET", " ", "/\r\nHost: b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"", "\n", "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", HELLO_OTHER_HOST},
        {"{\"a\": \"", "x", "\"}\nGET / HTTP/1.1", HELLO_FINE},
        {"", "x", "", HELLO_UNDECIDED},
    };
    char other[HOST_NAME_SIZE];
    size_t passed;
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t length = HELLO_MAX - 20; length < HELLO_MAX + 20; length++) {
            cleanup_buf struct buf text = {0};
            buf_puts(&text, cases[i].before);
            while (text.length < length)
                buf_puts(&text, cases[i].filling);
            buf_puts(&text, cases[i].after);
            expect(judge_in_pieces(&text, chance(2) * 20000, &passed, other) == cases[i].verdict,
                   "case %zu at %zu", i, length);
        }
}
