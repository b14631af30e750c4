/* The library's parsers. Besides not crashing, what one accepts must hold together. */
#include "fuzz.h"
#include "requests.h"

#include "admin/hosts/server_entry.h"
#include "caller/filter/compile.h"
#include "caller/images/store.h"
#include "caller/plan/secret_text.h"
#include "caller/policy/agent_recipes.h"
#include "caller/policy/policy.h"
#include "caller/policy/recipes.h"
#include "caller/run/capture.h"
#include "common/base/file.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "common/git/git_index.h"
#include "common/git/git_settings.h"
#include "common/host/git.h"
#include "common/network/proxy.h"
#include "common/plan/environment.h"
#include "relay/dns.h"
#include "relay/hello.h"
#include "relay/plain_reply.h"
#include "relay/plain_request.h"
#include "tiers/guest/bridge.h"
#include "tiers/gvisor/gvisor_log.h"

#include <signal.h>

#define require(condition) ((condition) ? (void)0 : abort())

static void write_file(const char *path, const char *data, size_t size)
{
    cleanup_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(fd_write_all(fd, data, size) == 0);
}

static void resolve_and_free(sbx_policy *policy)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    struct settings settings;
    (void)policy_resolve(policy, &arena, &settings, &error);
    free(sbx_policy_to_json(policy));
    sbx_policy_free(policy);
}

/* A word a line. */
static void fuzz_options(const char *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    strings words = strings_split(&arena, data, '\n');
    char **argv = strings_array(&arena, &words);
    (void)size;
    for (int index = 0;
         index < (int)words.count &&
         sbx_policy_parse_argument(policy, (int)words.count, argv, &index, &error) > 0;)
        continue;
    resolve_and_free(policy);
}

static void fuzz_policy(const char *data, size_t size)
{
    cleanup_error sbx_error *error = NULL;
    sbx_policy *policy = sbx_policy_new();
    write_file("policy.json", data, size);
    (void)sbx_policy_set(policy, "policy", "policy.json", &error);
    resolve_and_free(policy);
}

/* No jump may leave the program. */
static void fuzz_profile(const char *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    struct profile profile;
    program filter;
    (void)size;
    if (profile_parse(&arena, data, (struct profile_options){.kernel = kernel_number("6.1")},
                      &profile, &error) < 0 ||
        profile_compile(&arena, &profile, &filter, &error) < 0)
        return;
    for (size_t at = 0; at < filter.count; at++) {
        const struct sock_filter *step = &filter.items[at];
        uint64_t reach = step->code == (BPF_JMP | BPF_JA) ? step->k : larger(step->jt, step->jf);
        require(BPF_CLASS(step->code) == BPF_RET || at + 1 + reach < filter.count);
    }
}

/* Documents that NULs part. Each is stored as a blob, "@" stands for the one before, and the last
 * is the index. */
static void fuzz_image(const char *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    char digest[SHA256_HEX_SIZE] = "";
    struct image image = {.lock = -1};
    require(remove_tree(AT_FDCWD, "source") == 0 && make_folders("source/blobs/sha256", 0700) == 0);
    for (const char *at = data, *end = data + size; at <= end; at++) {
        cleanup_buf struct buf text = {0};
        for (; *at; at++)
            *at == '@' ? buf_puts(&text, digest) : buf_add(&text, at, 1);
        sha256_of(buf_text(&text), text.length, digest);
        write_file(at < end ? arena_printf(&arena, "source/blobs/sha256/%s", digest)
                   : *buf_text(&text) == '[' ? "source/manifest.json"
                                             : "source/index.json",
                   text.data, text.length);
    }
    if (sbx_image_import("source", "fuzzed", NULL, NULL, &error) < 0)
        return;
    (void)image_open(&arena, "fuzzed", &image, &error);
    fd_close(&image.lock);
    require(sbx_image_remove("fuzzed", &error) == 0);
}

/* The bytes are a name server's reply to their own question. */
static void pass_reply_on(const char *data, size_t size, const struct dns_question *question)
{
    struct dns_reply reply = {.size = size};
    uint8_t packet[DNS_REPLY_MAX];
    memcpy(reply.bytes, data, size);
    memcpy(packet, data, size);
    require(dns_answer_from(packet, question, &reply) <= size);
}

static void fuzz_dns(const char *data, size_t size)
{
    uint8_t packet[DNS_PACKET_MAX];
    struct dns_question question;
    size = smaller(size, sizeof packet);
    if (!dns_parse((const uint8_t *)data, size, &question))
        return;
    require(dns_answer(memcpy(packet, data, size), &question,
                       size % 2 ? &(struct address){0} : NULL) <= sizeof packet);
    pass_reply_on(data, size, &question);
}

/* The bytes are a request for a proxy that gives no tunnel, and then its reply. */
static void translate_plain_http(const char *data, size_t size)
{
    cleanup_buf struct buf out = {0};
    struct plain_request request = {.proxy = &(struct proxy){0}, .host = "a.test", .port = 80};
    struct plain_reply reply = {.has_password = size % 2};
    for (size_t at = 0; at < size;) {
        ssize_t taken = request_translate(&request, data + at, size - at, &out);
        if (taken <= 0)
            break;
        at += (size_t)taken;
        require(at <= size && after(strchr(out.data, ' '), " http://a.test/"));
    }
    require(reply_translate(&reply, data, size, &out) <= (ssize_t)size);
}

static void fuzz_hello(const char *data, size_t size)
{
    char other[HOST_NAME_SIZE];
    translate_plain_http(data, size);
    if (hello_inspect((const uint8_t *)data, smaller(size, HELLO_MAX), "example.org", other) ==
        HELLO_OTHER_HOST)
        require(strnlen(other, sizeof other) < sizeof other);
}

/* Messages, each a byte of type and a byte of length. Nothing may be written beside the writable
 * tree. */
static void fuzz_guest(const char *data, size_t size)
{
    struct plan plan = {0};
    struct bridge bridge = {
        .inside = {.plan = &plan}, .log.fd = -1, .turn = TURN_FETCHING, .turn_id = 1};
    struct arena *arena = &bridge.inside.arena;
    strings names = {0};
    bridge.inside.keeper.fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    bridge.link.fd = fd_duplicate(bridge.inside.keeper.fd);
    bridge.tunnel.link = bridge.mirror.link = &bridge.link;
    require(remove_tree(AT_FDCWD, "guest") == 0 && make_folders("guest/rw", 0700) == 0 &&
            mkdir("guest/ro", 0700) == 0);
    *vec_push(arena, &bridge.mirror.trees) =
        (struct mirrored_tree){arena_printf(arena, "%s/guest/rw", scratch), true, true};
    *vec_push(arena, &bridge.mirror.trees) =
        (struct mirrored_tree){arena_printf(arena, "%s/guest/ro", scratch), true, false};
    *vec_push(arena, &bridge.commands) = (struct bridged_command){.id = 1, .files = {-1, -1, -1}};
    for (int stream = 0; stream < 2; stream++)
        tunnel_add(&bridge.tunnel, 1, stream, fd_duplicate(bridge.link.fd), stream == 0);
    for (size_t at = 0, length; at + 2 <= size; at += 2 + length) {
        cleanup_message struct message message = {.type = (uint8_t)data[at]};
        buf_add(&message.body, data + at + 2,
                length = smaller((uint8_t)data[at + 1], size - at - 2));
        if (bridge_handle_message(&bridge, &message) < 0)
            break;
    }
    (void)mirror_commit(&bridge.mirror);
    require(dir_names(arena, AT_FDCWD, "guest", &names) == 0 && names.count == 2 &&
            rmdir("guest/ro") == 0);
    tunnel_close(&bridge.tunnel, 1, 0);
    tunnel_close(&bridge.tunnel, 1, 1);
    tunnel_step(&bridge.tunnel, &(struct watch){0});
    mirror_close(&bridge.mirror);
    buf_free(&bridge.commands.items[0].notes);
    error_clear(&bridge.error);
    channel_close(&bridge.link);
    channel_close(&bridge.inside.keeper);
    arena_free(arena);
}

static void discard_messages(struct channel *channel)
{
    for (;;) {
        cleanup_message struct message message = {0};
        if (channel_receive(channel, &message) <= 0)
            return;
    }
}

/* The input also chooses when the keeper answers a dial or asks for a published port. */
static int take_network_message(struct bridge *bridge, const struct message *message)
{
    if (message->type == MSG_DIAL && !bridge->network.dials)
        return 0;
    if (message->type == MSG_DIAL || message->type == MSG_CONNECT)
        return bridge_network_from_keeper(&bridge->network, message);
    return bridge_handle_message(bridge, message);
}

static void step_network(struct bridge_network *network)
{
    struct watch watch = {0};
    link_sockets_watch(&network->sockets, &watch);
    require(watch_wait(&watch) == 0);
    link_sockets_step(&network->sockets, &watch);
    buf_free(&watch.entries);
    require(network->sockets.count <= LINK_SOCKETS_MAX && network->dials <= LINK_SOCKETS_MAX);
    each (socket, network->sockets.slots)
        require(socket->held.length <= 64 * KIB && socket->credit <= 64 * KIB);
}

/*
 * Messages as for fuzz_guest, to a bridge with a network. A length of 255 is padded to most of a
 * window. Connection 1 leads to a socket that nobody reads, and no other is ever connected.
 */
static void fuzz_link_network(const char *data, size_t size)
{
    static const char padding[60 * KIB];
    struct plan plan = {0};
    struct bridge bridge = {.inside = {.plan = &plan}, .log.fd = -1, .ready = true};
    int keeper_ends[2], stream_ends[2];
    signal(SIGPIPE, SIG_IGN);
    require(rules_add(&bridge.inside.arena, &plan.allowed, "example.org", NULL) == 0);
    require(channel_pair(keeper_ends) == 0 && channel_pair(stream_ends) == 0);
    require(fd_set_nonblocking(stream_ends[0]) == 0 && write(stream_ends[1], "hello", 5) == 5);
    cleanup_channel struct channel keeper = {.fd = keeper_ends[1]};
    bridge.inside.keeper.fd = keeper_ends[0];
    bridge.link.fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    bridge.network = (struct bridge_network){.plan = &plan,
                                             .keeper = &bridge.inside.keeper,
                                             .sockets.link = &bridge.link,
                                             .resolver = -1,
                                             .listener = -1};
    require(link_sockets_add(&bridge.network.sockets, 1, stream_ends[0]));
    for (size_t at = 0, length; at + 2 <= size; at += 2 + length) {
        cleanup_message struct message message = {.type = (uint8_t)data[at]};
        length = smaller((uint8_t)data[at + 1], size - at - 2);
        buf_add(&message.body, data + at + 2, length);
        if (length == UINT8_MAX)
            buf_add(&message.body, padding, sizeof padding);
        if (message.type == LINK_BOOTED || take_network_message(&bridge, &message) < 0)
            break;
        step_network(&bridge.network);
        discard_messages(&keeper);
    }
    bridge_network_close(&bridge.network);
    fd_close(&stream_ends[1]);
    error_clear(&bridge.error);
    channel_close(&bridge.link);
    channel_close(&bridge.inside.keeper);
    arena_free(&bridge.inside.arena);
}

/* What was written into a host's file must read back. */
static void edit_document(const struct document_format *format, const char *data)
{
    cleanup_buf struct buf text = {0};
    cleanup_json json_object *old = format->read(data, NULL);
    cleanup_json json_object *added = format->read(data, NULL);
    cleanup_json json_object *removed = format->read(data, NULL);
    json_object *entry = object_member(object_member(added, "servers"), "a");
    if (!entry)
        return;
    buf_puts(&text, data);
    json_put(entry, "command", json_new_text("/bin/new"));
    if (document_update(format, &text, old, added, NULL) < 0)
        return;
    json_object_object_del(object_member(removed, "servers"), "a");
    (void)document_update(format, &text, added, removed, NULL);
}

static void capture_text(const char *data, size_t size)
{
    struct capture capture = {.limit = 200, .text = true};
    capture_add(&capture, data, size / 2);
    capture_add(&capture, data + size / 2, size - size / 2);
    cleanup_free char *kept = capture_take(&capture, true, &size);
    require(utf8_valid(kept, size));
    capture_free(&capture);
}

/* Flags that were set in an index must leave it as readable as it was. */
static void fuzz_index(const char *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s/index", scratch);
    strings paths = strings_split(&arena, "a c", ' ');
    struct index_selection before, after;
    write_file(path, data, size);
    (void)git_index_select(&arena, -1, path, NULL, &before);
    if (git_index_select(&arena, -1, path, &paths, &before) < 0)
        return;
    if (git_index_pass_over(path, &paths, true) < 0)
        return;
    require(git_index_select(&arena, -1, path, &paths, &after) == 0);
    require(after.rows.count == before.rows.count);
}

/* The two halves are versions of git's settings. */
static void merge_settings(struct arena *arena, const char *data, size_t size)
{
    struct settings_rules rules = {0};
    struct field old = {arena_slice(arena, data, size / 2), size / 2};
    struct field new = {data + size / 2, size - size / 2};
    (void)git_settings_change_is_harmless(&old, &new, &rules);
    (void)git_settings_merge(arena, &(struct settings_merge){old, new, old, &rules});
    (void)git_settings_merge(arena, &(struct settings_merge){old, new, new, NULL});
}

/* What has passed the screen has lost only comments, and passes it again. */
static void screen_secrets(struct arena *arena, const char *data)
{
    static struct secret_finder finder;
    if (!finder.is_ready)
        secret_finder_open(&finder);
    const char *shown = text_without_secrets(&finder, arena, data);
    if (!shown)
        return;
    require(strlen(shown) <= strlen(data));
    require(equal(text_without_secrets(&finder, arena, shown), shown));
    require(!text_without_secrets(&finder, arena, arena_printf(arena, "password = abc\n%s", data)));
}

/* The smaller formats. */
static void fuzz_text(const char *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf decoded = {0};
    struct proxy proxy;
    struct violation violation;
    char ip[INET6_ADDRSTRLEN];
    edit_document(&jsonc_format, data);
    edit_document(&toml_format, data);
    capture_text(data, size);
    screen_secrets(&arena, data);
    git_config_parse(&arena, data, &(git_settings){0});
    merge_settings(&arena, data, size);
    (void)fields_parse(&arena, &(struct buf){.data = (char *)data, .length = size},
                       &(field_list){0});
    own_groups_parse(&arena, data, data);
    (void)text_decode(data, size, &decoded, NULL);
    (void)environment_parse(&arena, &(strings){0}, data, NULL);
    (void)recipes_parse(&arena, data, &(recipe_list){0}, NULL);
    (void)agent_recipes_parse(&arena, data, NULL, &(agent_recipe_list){0}, NULL);
    (void)url_host(&arena, data);
    (void)gvisor_parse_connection(data, &violation, ip);
    if (proxy_parse(&arena, data, data, &proxy, NULL) == 0)
        (void)proxy_applies(&proxy, "example.org", 443);
}

const struct target targets[] = {{"options", fuzz_options},
                                 {"policy", fuzz_policy},
                                 {"profile", fuzz_profile},
                                 {"image", fuzz_image},
                                 {"dns", fuzz_dns},
                                 {"hello", fuzz_hello},
                                 {"guest", fuzz_guest},
                                 {"index", fuzz_index},
                                 {"requests", fuzz_requests},
                                 {"text", fuzz_text},
                                 {"link-network", fuzz_link_network},
                                 {0}};
