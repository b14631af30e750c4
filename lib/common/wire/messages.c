/* The layout of each message. */
#include "common/wire/messages.h"

#include <signal.h>

enum { VIOLATIONS_MAX = 64 };

void launch_codec(struct codec *codec, void *structure)
{
    struct launch *launch = structure;
    codec_value(codec, launch->id);
    codec_strings(codec, &launch->argv);
    codec_strings(codec, &launch->environment);
    codec_text(codec, &launch->workdir);
    codec_vec(codec, launch->fds, NULL);
    codec_value(codec, launch->timeout);
    codec_value(codec, launch->cpu_time);
    codec_value(codec, launch->disk);
    codec_value(codec, launch->terminal);
    codec_value(codec, launch->follow_violations);
    codec_value(codec, launch->is_for_shell);
    codec_value(codec, launch->umask);
    codec_value(codec, launch->is_job);
    codec_value(codec, launch->rows);
    codec_value(codec, launch->columns);
    codec_value(codec, launch->tag);
    codec_text(codec, &launch->label);
    codec_value(codec, launch->file);
    codec_strings(codec, &launch->read_only);
    codec_strings(codec, &launch->hidden);
}

void limits_inside_codec(struct codec *codec, void *structure)
{
    struct limits_inside *limits = structure;
    codec_vec(codec, limits->view, mount_codec);
    codec_value(codec, limits->process_rlimit);
}

void overlay_request_codec(struct codec *codec, void *structure)
{
    struct overlay_request *request = structure;
    identity_codec(codec, &request->identity);
    each_layer (kind)
        codec_text(codec, &request->below[kind]);
    codec_text(codec, &request->changes);
}

void caches_request_codec(struct codec *codec, void *structure)
{
    struct caches_request *request = structure;
    identity_codec(codec, &request->identity);
    codec_value(codec, request->size);
    codec_vec(codec, request->mounts, mount_codec);
}

void violation_codec(struct codec *codec, void *structure)
{
    struct violation *violation = structure;
    codec_text(codec, &violation->syscall);
    codec_text(codec, &violation->host);
    codec_text(codec, &violation->ip);
    codec_text(codec, &violation->reason);
    codec_value(codec, violation->port);
    codec_value(codec, violation->count);
}

static void traffic_codec(struct codec *codec, void *structure)
{
    struct traffic *traffic = structure;
    codec_text(codec, &traffic->host);
    codec_value(codec, traffic->port);
    codec_value(codec, traffic->connections);
    codec_value(codec, traffic->sent);
    codec_value(codec, traffic->received);
}

static void request_codec(struct codec *codec, void *structure)
{
    struct logged_request *request = structure;
    codec_text(codec, &request->host);
    codec_text(codec, &request->method);
    codec_text(codec, &request->path);
    codec_text(codec, &request->secrets);
    codec_value(codec, request->port);
    codec_value(codec, request->status);
    codec_value(codec, request->was_refused);
}

static void folder_use_codec(struct codec *codec, void *structure)
{
    struct folder_use *use = structure;
    codec_text(codec, &use->target);
    codec_value(codec, use->bytes);
}

void result_codec(struct codec *codec, void *structure)
{
    struct result *result = structure;
    codec_value(codec, result->outcome);
    codec_value(codec, result->exit_code);
    codec_value(codec, result->signal);
    codec_value(codec, result->limits_hit);
    codec_value(codec, result->wall);
    codec_value(codec, result->cpu);
    codec_value(codec, result->peak_memory);
    codec_value(codec, result->sandbox_ended);
    codec_text(codec, &result->message);
    codec_vec(codec, result->violations, violation_codec);
    codec_value(codec, result->violations_unlisted);
    codec_vec(codec, result->traffic, traffic_codec);
    codec_vec(codec, result->requests, request_codec);
    codec_strings(codec, &result->degraded);
    codec_strings(codec, &result->notes);
    codec_value(codec, result->findings.flags);
    codec_value(codec, result->findings.local_port);
    codec_vec(codec, result->findings.folders, folder_use_codec);
    codec_text(codec, &result->error_tail);
    codec_strings(codec, &result->full_folders);
    codec_strings(codec, &result->read_only);
    codec_strings(codec, &result->missing);
    codec_strings(codec, &result->unwritable);
    codec_strings(codec, &result->unexecutable);
}

void result_fail(struct arena *arena, struct result *result, const char *message)
{
    strings_add_once(arena, &result->notes, message);
    /* A writer gets SIGPIPE when sbx stops passing its output on, and shells ignore that status. */
    if (result->exit_code == 0 || result->exit_code == 128 + SIGPIPE)
        result->exit_code = SBX_STATUS_FAILED;
}

static bool same_or_both_null(const char *a, const char *b)
{
    return a == b || equal(a, b);
}

static bool is_repeat(const struct violation *a, const struct violation *b)
{
    if (a->port != b->port || !same_or_both_null(a->syscall, b->syscall))
        return false;
    if (!same_or_both_null(a->reason, b->reason))
        return false;
    return same_or_both_null(a->host, b->host) && same_or_both_null(a->ip, b->ip);
}

struct violation *violations_add(struct arena *arena, violation_list *list,
                                 const struct violation *violation)
{
    each (known, *list)
        if (is_repeat(known, violation)) {
            known->count++;
            return known;
        }
    if (list->count == VIOLATIONS_MAX)
        return NULL;
    struct violation copy = {arena_copy(arena, violation->syscall),
                             arena_copy(arena, violation->host),
                             arena_copy(arena, violation->ip),
                             arena_copy(arena, violation->reason),
                             violation->port,
                             1};
    struct violation *added = vec_push(arena, list);
    *added = copy;
    return added;
}

struct failure {
    int code;
    const char *message;
};

static void failure_codec(struct codec *codec, void *structure)
{
    struct failure *failure = structure;
    codec_value(codec, failure->code);
    codec_text(codec, &failure->message);
}

int send_failure(struct channel *channel, const sbx_error *error)
{
    struct failure failure = {error_code(error), error_message(error)};
    return channel_post(
        channel, &(struct outgoing){.type = MSG_FAILED, .codec = failure_codec, .data = &failure});
}

int send_last_failure(struct channel *channel, const sbx_error *error)
{
    if (send_failure(channel, error) < 0)
        return -1;
    return channel_flush_blocking(channel);
}

int failure_from(const struct message *message, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct failure failure = {0};
    if (message_decode(message, failure_codec, &failure, &arena) < 0 || !failure.message)
        return fail_errno(err, "cannot read why the sandbox failed");
    return fail(err, failure.code, "%s", failure.message);
}

int expect_message(struct channel *channel, uint32_t type, const char *peer,
                   struct message *message, sbx_error **err)
{
    if (channel_receive_blocking(channel, message) < 0)
        return fail_errno(err, "cannot hear from %s", peer);
    if (message->type == MSG_FAILED)
        return failure_from(message, err);
    if (message->type != type)
        return fail(err, EBADMSG, "unexpected message from %s", peer);
    return 0;
}
