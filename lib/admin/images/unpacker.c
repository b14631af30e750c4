/* Starts sbx-unpack, gives it one job, and reads its answer without trusting it. */
#include "admin/images/unpacker.h"

#include "caller/run/embedded_program.h"
#include "common/base/channel.h"
#include "common/base/proc.h"
#include "common/base/quote.h"
#include "common/wire/unpack_job.h"

#include <sys/socket.h>
#include <sys/wait.h>

enum { HIGHEST_ERRNO = 4095, STATUS_UNKNOWN = -1 };

extern const char data_unpack[];
extern const size_t data_unpack_size;

struct unpacker {
    pid_t pid; /* 0 if there is none. */
    int pidfd;
    struct channel channel;
};

static int start(struct unpacker *unpacker, sbx_error **err)
{
    const struct embedded_program embedded = {
        .name = "sbx-unpack",
        .role = "the unpacker",
        .code = data_unpack,
        .size = data_unpack_size,
        .size_advice = "raise that",
    };
    int pair[2];
    cleanup_fd int executable = embedded_open(&embedded, err);
    if (executable < 0)
        return -1;
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot make a channel to the unpacker");
    cleanup_fd int unpackers_end = pair[1];
    unpacker->channel.fd = pair[0];
    return embedded_spawn(&embedded, executable, unpackers_end, &unpacker->pid, &unpacker->pidfd,
                          err);
}

/*
 * Returns the process's wait status, which is unknown if the caller ignores SIGCHLD. The process is
 * killed first: one that was taken over could answer, and then go on changing the image.
 */
static int stop(struct unpacker *unpacker)
{
    int status = STATUS_UNKNOWN;
    int saved = errno;
    if (unpacker->pidfd >= 0)
        (void)process_signal(unpacker->pidfd, SIGKILL);
    else if (unpacker->pid)
        (void)kill(unpacker->pid, SIGKILL);
    channel_close(&unpacker->channel);
    if (unpacker->pid)
        (void)TEMP_FAILURE_RETRY(waitpid(unpacker->pid, &status, 0));
    unpacker->pid = 0;
    fd_close(&unpacker->pidfd);
    errno = saved;
    return status;
}

static void unpacker_free(struct unpacker *unpacker)
{
    (void)stop(unpacker);
}

#define cleanup_unpacker __attribute__((cleanup(unpacker_free)))

static int send_job(struct unpacker *unpacker, int archive, const struct image_layer *layer,
                    int root)
{
    struct unpack_job job = {.is_layer = layer != NULL};
    const int fds[] = {archive, root};
    if (layer && layer->uncompressed_digest) {
        job.has_digest = true;
        snprintf(job.digest, sizeof job.digest, "%s", layer->uncompressed_digest);
    }
    const struct outgoing message = {
        .data = &job, .size = sizeof job, .fds = fds, .fd_count = COUNT(fds)};
    return channel_send_blocking(&unpacker->channel, &message);
}

/* Fails with EPIPE if the process ends before the answer is whole. */
static int receive_answer(const struct unpacker *unpacker, struct unpack_answer *answer)
{
    for (size_t done = 0; done < sizeof *answer;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            read(unpacker->channel.fd, (char *)answer + done, sizeof *answer - done));
        if (got < 0)
            return -1;
        if (got == 0)
            return fail_with(EPIPE);
        done += (size_t)got;
    }
    return 0;
}

/* Explains the errno of a failed send or receive. Returns -1. */
static int fail_without_answer(struct unpacker *unpacker, sbx_error **err)
{
    if (errno != EPIPE && errno != ECONNRESET)
        return fail_errno(err, "cannot talk to the unpacker");
    int status = stop(unpacker);
    if (status != STATUS_UNKNOWN && WIFSIGNALED(status))
        error_set(err, EIO, "the unpacker was ended by signal %d", WTERMSIG(status));
    else
        error_set(err, EIO, "the unpacker ended without an answer");
    return fail_advice(err, "nothing was stored: try again, and distrust the image if this recurs");
}

static int fail_as_answered(struct unpack_answer *answer, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    int code = EIO;
    if (answer->code > 0 && answer->code <= HIGHEST_ERRNO)
        code = (int)answer->code;
    answer->message[sizeof answer->message - 1] = '\0';
    return fail(err, code, "%s", quote_line(&arena, answer->message));
}

int unpacker_run(int archive, const struct image_layer *layer, int root, uint64_t *bytes,
                 sbx_error **err)
{
    cleanup_unpacker struct unpacker unpacker = {.pidfd = -1, .channel.fd = -1};
    struct unpack_answer answer;
    if (data_unpack_size == 0)
        return fail(err, ENOTSUP,
                    "this build cannot read images (build it with libarchive's headers)");
    if (start(&unpacker, err) < 0)
        return -1;
    if (send_job(&unpacker, archive, layer, root) < 0)
        return fail_without_answer(&unpacker, err);
    if (receive_answer(&unpacker, &answer) < 0)
        return fail_without_answer(&unpacker, err);
    if (answer.code != 0)
        return fail_as_answered(&answer, err);
    *bytes += answer.bytes;
    return 0;
}
