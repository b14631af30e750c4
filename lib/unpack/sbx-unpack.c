/* sbx-unpack: gives up its rights, unpacks one archive for its caller, answers, and exits. */
#include "common/base/channel.h"
#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/wire/messages.h"
#include "common/wire/unpack_job.h"
#include "unpack/archive_reader.h"
#include "unpack/extract.h"
#include "unpack/unpack_confinement.h"

#include <poll.h>
#include <sys/prctl.h>

static int receive_job(struct unpack_job *job, int *archive, int *root)
{
    struct channel caller = {.fd = KEEPER_CHANNEL_FD};
    cleanup_message struct message message = {0};
    if (channel_receive_blocking(&caller, &message) < 0)
        return -1;
    *archive = message_take_fd(&message);
    *root = message_take_fd(&message);
    return message_value(&message, job, sizeof *job);
}

/* Otherwise an endless archive would go on filling the disk after the user has pressed Ctrl-C. */
static int end_with_caller(void)
{
    struct pollfd channel = {.fd = KEEPER_CHANNEL_FD};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return -1;
    if (poll(&channel, 1, 0) < 0)
        return -1;
    if (channel.revents & POLLHUP)
        return fail_with(EPIPE);
    return 0;
}

/* Undoes the compression from start to end, and adds the bytes to `hash` unless that is NULL. */
static int read_through(int archive, struct sha256 *hash, sbx_error **err)
{
    cleanup_reader struct archive_reader reader = {0};
    struct tar_entry whole_file;
    char block[READER_BLOCK];
    if (reader_open(&reader, archive, READER_RAW, err) < 0)
        return -1;
    int found = reader_next(&reader, &whole_file);
    if (found < 0)
        return reader_fail(&reader, err);
    if (found == 0)
        return 0;
    for (;;) {
        ssize_t got = reader_read(&reader, block, sizeof block);
        if (got < 0)
            return reader_fail(&reader, err);
        if (got == 0)
            return 0;
        if (hash)
            sha256_add(hash, block, (size_t)got);
    }
}

static int check_digest(int archive, const char *expected, sbx_error **err)
{
    struct sha256 hash;
    char found[SHA256_HEX_SIZE];
    sha256_start(&hash);
    if (read_through(archive, &hash, err) < 0)
        return -1;
    if (sha256_finish(&hash, found) < 0)
        return fail_errno(err, "cannot compute its digest");
    if (!equal(found, expected))
        return fail(err, EBADMSG, "it does not match its digest: it is cut short or was changed");
    return 0;
}

/*
 * Some image builders end a layer at its last file's last byte, and Docker takes that. Without a
 * digest, such an archive looks the same as one that was cut short.
 */
static int check_unpadded_end(const struct unpack_job *job, int archive, sbx_error **err)
{
    if (!job->is_layer)
        return fail(err, EINVAL, "not a whole tar archive: it is cut short after a file");
    return read_through(archive, NULL, err);
}

static int do_job(uint64_t *bytes, sbx_error **err)
{
    struct unpack_job job;
    struct extracted outcome;
    int archive = -1;
    int root = -1;
    if (receive_job(&job, &archive, &root) < 0)
        return fail_errno(err, "the unpacker cannot read its job");
    if (end_with_caller() < 0)
        return fail_errno(err, "the unpacker cannot watch its caller");
    if (reader_load(err) < 0)
        return -1;
    if (job.has_digest && sha256_load(err) < 0)
        return -1;
    if (unpack_confine(&archive, root, err) < 0)
        return -1;

    /* No byte of the archive is read before this line. */
    if (job.has_digest && check_digest(archive, job.digest, err) < 0)
        return -1;
    if (extract_archive(archive, root, &outcome, err) < 0)
        return -1;
    if (outcome.lacks_padding && check_unpadded_end(&job, archive, err) < 0)
        return -1;
    *bytes = outcome.bytes;
    return sticky_error_check("read all of the image", err);
}

int main(void)
{
    struct unpack_answer answer = {0};
    sbx_error *error = NULL;
    (void)prctl(PR_SET_NAME, "sbx-unpack", 0, 0, 0);
    signals_reset();
    /* A file above ulimit -f then fails with an error that names it. */
    signal(SIGXFSZ, SIG_IGN);

    if (do_job(&answer.bytes, &error) < 0) {
        answer.code = error_code(error);
        if (answer.code == 0)
            answer.code = EIO;
        snprintf(answer.message, sizeof answer.message, "%s", error_message(error));
    }
    /* The filter would refuse what exit handlers do, such as a sanitizer's. */
    if (fd_write_all(KEEPER_CHANNEL_FD, &answer, sizeof answer) < 0)
        _exit(EXIT_FAILURE);
    _exit(EXIT_SUCCESS);
}
