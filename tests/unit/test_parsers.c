/* Numbers, options, and the other formats that users write. */
#include "admin/hosts/references.h"
#include "admin/hosts/server_entry.h"
#include "caller/policy/agent_recipes.h"
#include "caller/policy/policy.h"
#include "caller/policy/recipes.h"
#include "caller/report/redact.h"
#include "caller/report/report.h"
#include "caller/run/capture.h"
#include "caller/run/shell_variables.h"
#include "common/base/base64.h"
#include "common/base/quote.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/data/data.h"
#include "common/host/git.h"
#include "common/host/placement.h"
#include "common/plan/environment.h"
#include "unit.h"

#include <wordexp.h>

TEST(sizes_and_durations_are_read_as_docker_does)
{
    cleanup_arena struct arena arena = {0};
    uint64_t value;
    ck_assert(parse_size("1.5GiB", &value) && value == 3 * GIB / 2);
    ck_assert(parse_size("512 mb", &value) && value == 512 * MIB);
    ck_assert(parse_duration("1.5s", &value) && value == 1500000);
    ck_assert(parse_duration("0.0000001", &value) && value == 1);
    for (const char *const *bad =
             WORDS("", "m", "-1", "1x", "1.2.3", "1e3", "1ib", "99999999999p", " 1");
         *bad; bad++)
        ck_assert_msg(!parse_size(*bad, &value), "%s", *bad);
    for (int round = 0; round < 5000; round++) {
        uint64_t size = chance(100000) << chance(35);
        expect(parse_size(format_size(&arena, size), &value) && value == size, "size");
        expect(parse_scaled(format_scaled(&arena, size, 1000), 1000, &value) && value == size,
               "scaled");
    }
}

TEST(sha256_matches_the_standards_examples)
{
    char hex[SHA256_HEX_SIZE];
    sha256_of("abc", 3, hex);
    ck_assert_str_eq(hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(base64_matches_the_standards_examples_and_refuses_other_text)
{
    static const char *const encoded[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < COUNT(encoded); size++) {
        cleanup_buf struct buf text = {0};
        cleanup_buf struct buf bytes = {0};
        ck_assert_int_eq(base64_encode("foobar", size, &text, NULL), 0);
        ck_assert_str_eq(buf_text(&text), encoded[size]);
        ck_assert_int_eq(base64_decode(text.data, text.length, &bytes, NULL), 0);
        ck_assert_int_eq(base64_decode(text.data, strcspn(text.data, "="), &bytes, NULL), 0);
        ck_assert_uint_eq(bytes.length, 2 * size);
        ck_assert_int_eq(memcmp(bytes.data, "foobar", size), 0);
        ck_assert_int_eq(memcmp(bytes.data + size, "foobar", size), 0);
    }
    for (const char *const *bad = WORDS("Zm 9v", "Zm9v\n", "Zm-v", "Zg==Zg==", "Zm9\xff"); *bad;
         bad++) {
        cleanup_buf struct buf bytes = {0};
        ck_assert_msg(base64_decode(*bad, strlen(*bad), &bytes, NULL) < 0, "%s", *bad);
        ck_assert_int_eq(errno, EINVAL);
        ck_assert_str_eq(buf_text(&bytes), "");
    }
}

TEST(any_value_is_taken_or_named_and_a_taken_one_prints_back)
{
    static const char *const samples[][2] = {{"memory", "512m"},
                                             {"cpus", "0.5"},
                                             {"ulimit", "nofile=10:20"},
                                             {"volume", "/a:b:/c:ro"},
                                             {"volume", "name:/c:ro,z"},
                                             {"tmpfs", "/t:exec,size=1m,mode=700"},
                                             {"publish", "[::1]:80:81/tcp"},
                                             {"allow-host", "[2001:db8::]/32:80"},
                                             {"allow-host", "*.a.test:1"},
                                             {"workspace", "/w:cow"},
                                             {"env", "A=b"},
                                             {"user", "1:2"},
                                             {"security-opt", "seccomp=strict"},
                                             {"timeout", "1.5ms"}};
    for (int round = 0; round < 10000; round++) {
        const char *const *sample = samples[chance(COUNT(samples))];
        cleanup_free char *value = mutate(sample[1], &(size_t){strlen(sample[1])});
        cleanup_error sbx_error *error = NULL;
        sbx_policy *policy = sbx_policy_new();
        if (sbx_policy_set(policy, sample[0], value, &error) < 0) {
            expect(strstr(error_message(error), sample[0]), "%s", value);
        } else {
            cleanup_free char *text = sbx_policy_to_json(policy);
            cleanup_json json_object *printed = json_parse(text, NULL);
            expect(json_member(printed, sample[0]), "%s", value);
        }
        sbx_policy_free(policy);
    }
}

TEST(decoded_text_is_always_utf8_and_its_readers_take_anything)
{
    static const char *const samples[] = {
        "# c\nA=\xc3\xa9\r\n B\n", "[a \"b]\"]\n k = \"x\\\"y\" z ; c\\\n[c]d=e", data_toolchains};
    for (int round = 0; round < 4500; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf text = {0};
        size_t size = strlen(samples[round % 3]);
        cleanup_free char *damaged = mutate(samples[round % 3], &size);
        strings variables = {0};
        if (text_decode(damaged, size, &text, NULL) < 0)
            continue;
        expect(utf8_valid(buf_text(&text), text.length) && !strchr(buf_text(&text), '\r'), "%s",
               damaged);
        git_config_parse(&arena, buf_text(&text), &(git_settings){0});
        recipes_parse(&arena, buf_text(&text), &(recipe_list){0}, NULL);
        environment_parse(&arena, &variables, buf_text(&text), NULL);
        each (variable, variables)
            expect(strchr(*variable, '=') > *variable, "%s", damaged);
    }
}

TEST(utf16_is_decoded_and_its_first_damaged_line_is_named)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *text_or_error;
    } cases[] = {
        {"\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\0\xde", 12, "\xc3\xa9\n\xf0\x9f\x98\x80"},
        {"\xfe\xff\x20\xac\0\r", 6, "\xe2\x82\xac\n"},
        {"a\0z\0", 4, "az"},
        {"\0a\0z", 4, "az"},
        {"\xff\xfe", 2, ""},
        {"a\0\n\0\x3d\xd8z\0", 8, "line 2 is neither"}, /* Half of a surrogate pair. */
        {"a\0\n\0\n\0\0\xde", 8, "line 3 is neither"},  /* The other half. */
        {"a\0\n\0z", 5, "line 2 is neither"},           /* An odd length. */
        {"a\0\0\0", 4, "line 1 is neither"},            /* A NUL. */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cleanup_buf struct buf text = {0};
        cleanup_error sbx_error *error = NULL;
        if (text_decode(cases[i].bytes, cases[i].size, &text, &error) == 0)
            ck_assert_str_eq(buf_text(&text), cases[i].text_or_error);
        else
            ck_assert_msg(after(cases[i].text_or_error, "line ") &&
                              after(error_message(error), cases[i].text_or_error),
                          "%zu: %s", i, error_message(error));
    }
}

TEST(git_values_are_unquoted)
{
    cleanup_arena struct arena arena = {0};
    git_settings settings = {0};
    git_config_parse(&arena, "[Core]\n\tHooksPath = \"a #b\" c ; note\n[remote \"x\"] url = y\n",
                     &settings);
    ck_assert_str_eq(git_config_get(&settings, "core.hookspath"), "a #b c");
    ck_assert_str_eq(git_config_get(&settings, "remote.url"), "y");
}

static const char *const host_files[] = {
    "{ // c\n \"s\": {\"n\": {\"command\": \"x\", \"env\": {\"A\": \"}\"},}, /* d */ \"o\": [1]}}",
    "k = [1, {a = 'b'}] # c\n[s.n]\ncommand = \"x\"\n[s.n.env]\nA = '''\n]'''\n[[t]]\n",
    "{\"s\": {\"o\": {} /* , */ , \"n\": null}}",
    "[s]\r\nn = { command = 'x', env.A = 'a' }\r\n[[s.o.list]]\r\nname = 'b'\r\n",
    "",
    "s.n.command = 'x'\ns.o = {}\n",
};

/* Sets, replaces or removes one of a few values. */
static void change_a_value(json_object *root)
{
    static const char *const servers[] = {"n", "o", "new one"};
    static const char *const keys[] = {"command", "list", "env", "A"};
    static const char *const values[] = {"\"/a \\\"b\\\"\"", "[\"\\\\x\", {\"name\": \"c\"}]", "7",
                                         "true"};
    json_object *table = object_member(root, "s");
    const char *key = servers[chance(COUNT(servers))];
    if (table && chance(4) == 0) {
        json_object_object_del(table, key);
        return;
    }
    table = object_member(table, key);
    key = keys[chance(COUNT(keys))];
    if (equal(key, "A"))
        table = object_member(table, "env");
    if (table && (chance(3) == 0 || equal(key, "env")))
        json_object_object_del(table, key);
    else if (table)
        json_put(table, key, json_tokener_parse(values[chance(COUNT(values))]));
}

TEST(a_hosts_file_takes_any_series_of_edits)
{
    for (size_t round = 0; round < 1200; round++) {
        const struct document_format *format = round % 2 ? &toml_format : &jsonc_format;
        cleanup_buf struct buf text = {0};
        buf_puts(&text, host_files[round % COUNT(host_files)]);
        for (int edit = 0; edit < 6; edit++) {
            cleanup_error sbx_error *error = NULL;
            cleanup_free char *before = strdup(buf_text(&text));
            cleanup_json json_object *old = format->read(before, NULL);
            cleanup_json json_object *wanted = format->read(before, NULL);
            change_a_value(wanted);
            expect(document_update(format, &text, old, wanted, &error) == 0, "%s: %s became %s",
                   error_message(error), before, buf_text(&text));
        }
    }
}

TEST(a_damaged_hosts_file_is_refused_or_edited_as_meant)
{
    int edited = 0;
    for (size_t round = 0; round < 20000; round++) {
        const struct document_format *format = round % 2 ? &toml_format : &jsonc_format;
        const char *sample = host_files[round % 4];
        cleanup_buf struct buf text = {0};
        cleanup_free char *damaged = mutate(sample, &(size_t){strlen(sample)});
        cleanup_json json_object *old = format->read(damaged, NULL);
        cleanup_json json_object *wanted = format->read(damaged, NULL);
        json_object *entry = object_member(object_member(wanted, "s"), "n");
        if (!entry)
            continue;
        json_put(entry, "command", json_new_text("/a \"b\""));
        buf_puts(&text, damaged);
        if (document_update(format, &text, old, wanted, NULL) < 0)
            continue;
        cleanup_json json_object *found = format->read(buf_text(&text), NULL);
        entry = json_member(json_member(found, "s"), "n");
        expect(equal(json_text(json_member(entry, "command")), "/a \"b\""), "%s", damaged);
        edited++;
    }
    ck_assert_int_gt(edited, 1000);
}

TEST(each_hosts_references_are_filled_in_and_other_text_stays)
{
    static const char *const cases[][3] = {
        {"vscode", "${env:SET}/$SET/{env:SET}", "value/$SET/{env:SET}"},
        {"claude-code", "${SET:-x}/${UNSET:-y}/$SET/${", "value/y/$SET/${"},
        {"gemini", "$SET/${SET}/$UNSET/$", "value/value//$"},
        {"opencode", "{env:SET}/{\"a\": 1}/${SET}", "value/{\"a\": 1}/${SET}"},
        {"codex", "${SET}", "${SET}"},
    };
    ck_assert_int_eq(setenv("SET", "value", 1), 0);
    for (size_t round = 0; round < 5000; round++) {
        cleanup_arena struct arena arena = {0};
        const char *const *row = cases[round % COUNT(cases)];
        const struct mcp_host *host = known_host(row[0], NULL);
        cleanup_free char *damaged = mutate(row[1], &(size_t){strlen(row[1])});
        const char *expanded = references_expand(&arena, host, damaged);
        expect(equal(references_expand(&arena, host, row[1]), row[2]), "%s", row[1]);
        expect(strchr(damaged, '}') || strchr(damaged, '$') || equal(expanded, damaged), "%s",
               damaged);
    }
}

TEST(a_url_gives_one_host_that_can_be_allowed_or_none)
{
    static const char *const cases[][2] = {
        {"https://a.test/v1", "a.test:443"},
        {"http://localhost:8000?x", "localhost:8000"},
        {"http://[::1]:81/", "[::1]:81"},
        {"https://me:pw@a.test", NULL},
        {"https://a.test,host=b", NULL},
        {"https://*.test", NULL},
        {"https://@npm", NULL},
        {"a.test", NULL},
    };
    for (size_t round = 0; round < 5000; round++) {
        cleanup_arena struct arena arena = {0};
        const char *const *row = cases[round % COUNT(cases)];
        cleanup_free char *damaged = mutate(row[0], &(size_t){strlen(row[0])});
        const char *host = url_host(&arena, damaged);
        host_rules rules = {0};
        expect(equal(text_or(url_host(&arena, row[0]), "none"), text_or(row[1], "none")), "%s",
               row[0]);
        expect(!host || (rules_add(&arena, &rules, host, NULL) == 0 && rules.count == 1), "%s",
               damaged);
    }
}

TEST(a_damaged_recipe_of_an_agent_is_refused_or_whole)
{
    for (int round = 0; round < 1000; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_free char *damaged = mutate(data_agents, &(size_t){strlen(data_agents)});
        agent_recipe_list recipes = {0};
        if (agent_recipes_parse(&arena, damaged, NULL, &recipes, NULL) < 0)
            continue;
        each (recipe, recipes) {
            expect(!strchr(recipe->name, '/') && recipe->program.count, "%s", damaged);
            each (key, recipe->keys)
                expect(key->variable && key->host, "%s", damaged);
        }
    }
}

TEST(own_groups_are_found_under_a_containers_mounts)
{
    cleanup_arena struct arena arena = {0};
    struct own_groups own =
        own_groups_parse(&arena, "3:cpu,cpuacct:/box/a\n2:memory:/elsewhere\n0::/x\n",
                         "1 0 0:1 /box /c/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                         "2 0 0:2 /box /c/memory rw - cgroup cgroup rw,memory\n"
                         "3 0 0:3 / /c/u rw shared:1 - cgroup2 none rw\n");
    ck_assert(equal(own.v1[CG_CPU], "/c/cpu/a") && equal(own.v1[CG_CPUACCT], "/c/cpu/a"));
    ck_assert(!own.v1[CG_MEMORY] && equal(own.v2, "/c/u/x"));
    own = own_groups_parse(&arena, "0::/lxc\\x2da.scope/b\n",
                           "1 0 0:1 /lxc\\134x2da.scope /c\\040d rw - cgroup2 none rw\n");
    ck_assert(equal(own.v2, "/c d/b"));
}

TEST(captured_text_is_bounded_utf8_however_it_arrives)
{
    static const char *const pieces[] = {"text ", "\n",   "\r",   "\033[1m",          "\033]",
                                         "\a",    "\xc3", "\xa9", "\xf0\x9f\x98\x80", "\b",
                                         "\xff",  "\1"};
    for (int round = 0; round < 3000; round++) {
        struct capture capture = {.limit = 128 + chance(200), .text = true};
        for (uint64_t left = chance(20); left; left--) {
            cleanup_buf struct buf piece = {0};
            for (uint64_t count = chance(200); count; count--)
                buf_puts(&piece, pieces[chance(1 + chance(COUNT(pieces)))]);
            capture_add(&capture, buf_text(&piece), piece.length);
        }
        size_t size;
        cleanup_free char *text = capture_take(&capture, true, &size);
        expect(size <= capture.limit && utf8_valid(text, size) && !strpbrk(text, "\033\r\b"), "%s",
               text);
        capture_free(&capture);
    }
}

static void add_odd_text(struct buf *text, uint64_t most_pieces)
{
    static const char *const pieces[] = {"a",
                                         "/b",
                                         "-",
                                         "7",
                                         " ",
                                         "\n",
                                         "\r",
                                         "\t",
                                         "\033[2K",
                                         "\\",
                                         "\"",
                                         "'",
                                         "$x",
                                         "*",
                                         "~",
                                         ";",
                                         "\x7f",
                                         "\xc3\xa9",
                                         "\xc2\x85",
                                         "\xe2\x80\xa8",
                                         "\xe2\x80\xae",
                                         "\xf3\xa0\x81\x81",
                                         "\xff",
                                         "\xe2\x80"};
    uint64_t kinds = 1 + chance(COUNT(pieces));
    for (uint64_t count = chance(most_pieces); count; count--)
        buf_puts(text, pieces[chance(kinds)]);
}

/* Stated apart from the code under test. */
static bool can_mislead(const char *text)
{
    for (const char *const *bad = WORDS("\n", "\r", "\033", "\x7f", "\xc2\x85", "\xe2\x80\xa8",
                                        "\xe2\x80\xae", "\xf3\xa0\x81\x81");
         *bad; bad++)
        if (strstr(text, *bad))
            return true;
    return !utf8_valid(text, strlen(text));
}

/* Reads a word as git would. Returns what follows it. */
static const char *unquote(const char *quoted, struct buf *out)
{
    if (*quoted != '"') {
        buf_puts(out, quoted);
        return "";
    }
    for (quoted++; *quoted != '"'; quoted++) {
        char byte = *quoted;
        if (byte == '\\' && strchr("\\\"", quoted[1])) {
            quoted++;
            byte = *quoted;
        } else if (byte == '\\') {
            byte = (char)strtol((char[]){quoted[1], quoted[2], quoted[3], '\0'}, NULL, 8);
            quoted += 3;
        }
        buf_add(out, &byte, 1);
    }
    return quoted + 1;
}

TEST(a_quoted_name_cannot_mislead_and_reads_back_the_same)
{
    for (int round = 0; round < 5000; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf raw = {0}, name = {0}, word = {0};
        add_odd_text(&raw, round % 10 ? 12 : 600);
        const char *text = buf_text(&raw), *quoted = quote_word(&arena, text);
        expect(!can_mislead(quote_name(&arena, text)), "%d", round);
        expect(!*unquote(quote_name(&arena, text), &name) && equal(buf_text(&name), text), "%d",
               round);

        expect(!can_mislead(quoted), "%d", round);
        expect(equal(unquote(quoted, &word), raw.length > QUOTE_WORD_MAX ? "..." : ""), "%d",
               round);
        expect(word.length == smaller(raw.length, QUOTE_WORD_MAX) && after(text, buf_text(&word)),
               "%d", round);

        const char *line = quote_line(&arena, text);
        expect(!can_mislead(line) && equal(quote_line(&arena, line), line), "%d", round);
        expect(equal(line, text) == !can_mislead(text), "%d", round);
    }
}

TEST(a_word_to_paste_means_itself_to_a_shell)
{
    int words = 0;
    for (int round = 0; round < 5000; round++) {
        cleanup_buf struct buf raw = {0};
        add_odd_text(&raw, 6);
        if (!quote_is_word(buf_text(&raw)))
            continue;
        wordexp_t read;
        expect(wordexp(raw.data, &read, WRDE_NOCMD) == 0, "%s", raw.data);
        expect(read.we_wordc == 1 && equal(read.we_wordv[0], raw.data) && *raw.data != '-', "%s",
               raw.data);
        wordfree(&read);
        words++;
    }
    ck_assert_int_gt(words, 500);
    for (const char *const *bad =
             WORDS("", "-v", "$(x)", "`x`", "a;b", "a b", "a*", "[a]", "{a,b}", "!a", "=a");
         *bad; bad++)
        ck_assert_msg(!quote_is_word(*bad), "%s", *bad);
}

TEST(quoted_json_cannot_mislead_and_has_the_same_value)
{
    for (int round = 0; round < 3000; round++) {
        cleanup_buf struct buf raw = {0}, quoted = {0};
        add_odd_text(&raw, 20);
        cleanup_json json_object *value = json_new_text(buf_text(&raw));
        cleanup_free char *text = json_print(value, false);
        quote_json(&quoted, text);
        cleanup_json json_object *read = json_tokener_parse(buf_text(&quoted));
        expect(!can_mislead(buf_text(&quoted)) && json_object_equal(read, value), "%s", text);
    }
}

static const char *few_letters(struct arena *arena, uint64_t length)
{
    char *text = arena_alloc(arena, length + 1);
    for (uint64_t i = 0; i < length; i++)
        text[i] = chance(4) ? 'a' : 'b';
    return text;
}

/* The slow and obvious way. A marker starts at each covered byte that no value joins to the last.
 */
static void redact_slowly(const strings *values, const char *text, struct buf *out)
{
    size_t covered_to = 0;
    for (size_t at = 0; text[at]; at++) {
        bool in_marker = at < covered_to;
        each (value, *values)
            if (strlen(*value) >= 6 && after(text + at, *value))
                covered_to = larger(covered_to, at + strlen(*value));
        if (at >= covered_to)
            buf_add(out, text + at, 1);
        else if (!in_marker)
            buf_puts(out, "[redacted]");
    }
}

TEST(redaction_covers_every_value_and_accounts_for_every_marker)
{
    for (int round = 0; round < 3000; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf fast = {0}, slow = {0};
        cleanup_redactor struct redactor redactor = {0};
        strings values = {0};
        for (uint64_t count = chance(8); count; count--)
            strings_add(&arena, &values, few_letters(&arena, 4 + chance(8)));
        const char *text = few_letters(&arena, chance(80));
        expect(redactor_init(&redactor, &values, strlen(text)) == 0, "%d", round);
        redactor_apply(&redactor, "text", text, &fast);
        redact_slowly(&values, text, &slow);
        expect(equal(buf_text(&fast), buf_text(&slow)), "%s", text);

        for (size_t i = 0; i < values.count; i++) {
            if (!redactor_found(&redactor, i))
                continue;
            cleanup_buf struct buf places = {0};
            redactor_list_places(&redactor, i, &places);
            cleanup_json json_object *listed = json_parse(buf_text(&places), NULL);
            expect(strstr(text, values.items[i]), "%s", text);
            each_json (offset, json_member(listed, "text")) {
                expect(after(buf_text(&fast) + json_object_get_int(offset), "[redacted]"), "%s",
                       text);
                ((char *)buf_text(&slow))[json_object_get_int(offset)] = '+';
            }
        }
        expect(!strchr(buf_text(&slow), '['), "%s", text);
    }
}

TEST(no_remedy_opens_a_metadata_service_this_machine_or_a_wildcard)
{
    cleanup_arena struct arena arena = {0};
    for (const char *const *host =
             WORDS("169.254.169.254", "168.63.129.16", "100.100.100.200", "fd00:ec2::254",
                   "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "127.0.0.1", "0.0.0.0",
                   "localhost", "a.localhost", "*.org", "@npm", "0.0.0.0/0", "-v", "a;b", "$(x)",
                   "a?b", "a) sbx-run: b\n");
         *host; host++) {
        struct violation violation = {.host = *host, .port = 80};
        ck_assert_msg(!strstr(violation_remedy(&arena, &violation, tier_table[0]), "--"), "%s",
                      *host);
        ck_assert(!can_mislead(violation_describe(&arena, &violation)));
    }
    struct violation connection = {.syscall = "connect", .ip = "172.17.0.1", .port = 2375};
    ck_assert(!strstr(violation_remedy(&arena, &connection, tier_table[0]), "--"));
    connection.port = 80;
    ck_assert_str_eq(violation_remedy(&arena, &connection, tier_table[0]),
                     "allow it with --allow-host 172.17.0.1:80");
    connection.ip = "2001:db8::1";
    ck_assert_str_eq(violation_remedy(&arena, &connection, tier_table[0]),
                     "allow it with --allow-host '[2001:db8::1]:80'");
}

/* Bash 5.2 prints a newline as $'\n'. Earlier ones print it as it is, and 4.3 quotes an array. */
TEST(a_session_keeps_only_the_scripts_unexported_variables)
{
    static const struct {
        const char *text;
        bool is_kept;
    } parts[] = {
        {"declare -- BASH=\"/bin/bash\"\n", false},
        {"declare -- BASH_X=\"a\ndeclare -x \\\"\\\\\"\n", true},
        {"declare -ir BASHPID\n", false},
        {"declare -rx GIVEN=\"it's\ndeclare -- inner=1\n\"\n", false},
        {"declare -- x=$'\\'\"\\n'\n", true},
        {"declare -a DIRSTACK='([0]=\"a'\\''b\\\\\")'\n", false},
        {"declare -A map=([\"k\n\"]=\"v\" )\n", true},
        {"declare -- __sbx_status=\"0\"\n", false},
        {"declare -A empty\n", true},
    };
    static const char rest[] = "shopt -s extglob\ndeclare -fx g\n";
    for (int round = 0; round < 2000; round++) {
        cleanup_buf struct buf text = {0};
        cleanup_buf struct buf wanted = {0};
        for (uint64_t left = chance(8); left; left--) {
            size_t part = chance(COUNT(parts));
            buf_puts(&text, parts[part].text);
            buf_puts(&wanted, parts[part].is_kept ? parts[part].text : "");
        }
        buf_puts(&text, rest);
        buf_puts(&wanted, rest);
        size_t size = text.length;
        char *broken = mutate(text.data, &size);
        (void)shell_variables_filter(broken);
        expect(strlen(broken) <= size, "a text has grown");
        free(broken);
        expect(shell_variables_filter(text.data) && equal(text.data, wanted.data), "%s", text.data);
    }
    ck_assert(!shell_variables_filter((char[]){"declare -- a=\"cut\n"}));
}
