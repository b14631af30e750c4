/* The layout of the link's messages, and the checks on those of the guest. */
#include "tiers/guest/link.h"

#include "common/base/quote.h"

#include <signal.h>

enum { TEXT_MAX = 600, LIST_MAX = 64, RESULT_SIZE_MAX = 2 << 20 };

void hello_codec(struct codec *codec, void *structure)
{
    struct link_hello *hello = structure;
    codec_bytes(codec, &hello->plan, &hello->plan_size);
    codec_value(codec, hello->mirrors);
    codec_value(codec, hello->time);
    codec_value(codec, hello->asked_at);
    codec_value(codec, hello->seed);
}

static void file_codec(struct codec *codec, void *structure)
{
    struct script_file *file = structure;
    codec_value(codec, file->number);
    codec_value(codec, file->size);
    codec_text(codec, &file->text);
    if (!file->text)
        codec->failed = true;
}

void guest_launch_codec(struct codec *codec, void *structure)
{
    struct guest_launch *launch = structure;
    launch_codec(codec, &launch->launch);
    codec_vec(codec, launch->files, file_codec);
    codec_value(codec, launch->merged);
}

void guest_result_codec(struct codec *codec, void *structure)
{
    struct guest_result *ended = structure;
    codec_value(codec, ended->id);
    result_codec(codec, &ended->result);
    codec_vec(codec, ended->files, file_codec);
}

struct script_file script_file_read(struct arena *arena, int fd, int number)
{
    cleanup_buf struct buf text = {0};
    buf_add_file_text(&text, fd);
    if (text.failed)
        arena->failed = true;
    return (struct script_file){.number = number,
                                .size = (uint64_t)lseek(fd, 0, SEEK_END),
                                .text = arena_copy(arena, buf_text(&text))};
}

/* Cuts a text short and escapes it, so that it cannot control the user's terminal. */
static const char *check_text(struct arena *arena, const char *text)
{
    cleanup_buf struct buf escaped = {0};
    if (!text)
        return NULL;
    quote_text(&escaped, text, strnlen(text, TEXT_MAX));
    if (escaped.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&escaped));
}

static const char *check_message(struct arena *arena, const char *message)
{
    if (!message)
        return NULL;
    return arena_printf(arena, "in the guest: %s", check_text(arena, message));
}

/* Each entry starts with a key that programs look for, so its source is named at its end. */
static strings check_degraded(struct arena *arena, strings texts)
{
    texts.count = smaller(texts.count, LIST_MAX);
    each (text, texts)
        *text = arena_printf(arena, "%s (in the guest)", check_text(arena, text_or(*text, "")));
    return texts;
}

/* The guest's `reason` is dropped, because it would be shown as sbx's own advice. */
static int sanitize_violation(struct arena *arena, struct violation *violation)
{
    if (!violation->syscall && !violation->host)
        return -1;
    *violation = (struct violation){.syscall = check_text(arena, violation->syscall),
                                    .host = check_text(arena, violation->host),
                                    .ip = check_text(arena, violation->ip),
                                    .port = violation->port,
                                    .count = violation->count};
    return 0;
}

int check_violation(const struct message *message, struct arena *arena, struct violation *out)
{
    *out = (struct violation){0};
    if (message_decode(message, violation_codec, out, arena) < 0)
        return -1;
    return sanitize_violation(arena, out);
}

static bool is_in_range(const struct result *result)
{
    if ((unsigned)result->outcome > SBX_EXEC_FAILED)
        return false;
    if ((unsigned)result->exit_code > UINT8_MAX)
        return false;
    if ((unsigned)result->signal >= NSIG)
        return false;
    return result->violations.count <= LIST_MAX;
}

/* The guest can send any byte as a bool, and to read one above 1 as a bool is undefined. */
static bool check_flag(const bool *flag)
{
    unsigned char byte;
    memcpy(&byte, flag, sizeof byte);
    return byte != 0;
}

/* Only the fields that are named here are taken from the guest. */
int check_result(const struct message *message, struct arena *arena, struct guest_result *out)
{
    struct guest_result reported = {0};
    const struct result *result = &reported.result;
    if (message->body.length > RESULT_SIZE_MAX)
        return -1;
    if (message_decode(message, guest_result_codec, &reported, arena) < 0)
        return -1;
    if (!is_in_range(result))
        return -1;
    each (violation, result->violations)
        if (sanitize_violation(arena, violation) < 0)
            return -1;
    reported.result.full_folders.count = smaller(result->full_folders.count, LIST_MAX);
    *out = (struct guest_result){
        .id = reported.id,
        .files = reported.files,
        .result = {.outcome = result->outcome,
                   .exit_code = result->exit_code,
                   .signal = result->signal,
                   .limits_hit = result->limits_hit &
                                 (SBX_LIMIT_MEMORY | SBX_LIMIT_PIDS | SBX_LIMIT_CPU_TIME),
                   .wall = result->wall,
                   .cpu = result->cpu,
                   .peak_memory = result->peak_memory,
                   .sandbox_ended = check_flag(&result->sandbox_ended),
                   .message = check_message(arena, result->message),
                   .violations = result->violations,
                   .violations_unlisted = result->violations_unlisted,
                   .degraded = check_degraded(arena, result->degraded),
                   .findings = result->findings,
                   .full_folders = result->full_folders}};
    if (arena->failed)
        return -1;
    return 0;
}
