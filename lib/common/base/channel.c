/* Frames messages, queues them, and passes their descriptors. */
#include "common/base/channel.h"

#include "common/base/file.h"

#include <poll.h>
#include <sys/socket.h>

#define BODY_MAX (64 * MIB)

struct frame_header {
    uint32_t type;
    uint32_t size;
    uint32_t fd_count;
};

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

int channel_pair(int fds[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds);
}

static void close_queued(struct buf *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fd_close((int *)(void *)fds->data + i);
    buf_drop(fds, count * sizeof(int));
}

void channel_close(struct channel *channel)
{
    close_queued(&channel->in_fds, channel->in_fds.length / sizeof(int));
    close_queued(&channel->out_fds, channel->out_fds.length / sizeof(int));
    buf_free(&channel->in);
    buf_free(&channel->in_fds);
    buf_free(&channel->out);
    channel->sent = 0;
    buf_free(&channel->out_fds);
    fd_close(&channel->fd);
}

static ssize_t send_some(const struct channel *channel, const char *data, size_t size,
                         const void *fds, size_t count)
{
    int socket = channel->fd;
    if (channel->write_max)
        size = smaller(size, channel->write_max);
    union control control = {0};
    struct iovec vector = {(void *)data, size};
    struct msghdr packet = {.msg_iov = &vector, .msg_iovlen = 1};
    if (count) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL));
    bool is_device = sent < 0 && errno == ENOTSOCK;
    if (is_device && count == 0)
        return write(socket, data, size);
    return sent;
}

/* Moving the rest to the front after every send would make a long message cost its square. */
static void count_as_sent(struct channel *channel, size_t size)
{
    channel->sent += size;
    if (channel->sent >= channel->out.length - channel->sent) {
        buf_drop(&channel->out, channel->sent);
        channel->sent = 0;
    }
}

/* Descriptors may travel ahead of their message: the receiver keeps them in order. */
int channel_flush(struct channel *channel)
{
    while (channel->out.length) {
        size_t queued = channel->out_fds.length / sizeof(int);
        size_t count = smaller(queued, MESSAGE_FDS_MAX);
        size_t size = channel->out.length - channel->sent;
        /* Each batch of descriptors needs a byte to carry it, so save bytes for the later ones. */
        if (count < queued)
            size = 1;
        ssize_t sent = send_some(channel, channel->out.data + channel->sent, size,
                                 channel->out_fds.data, count);
        if (sent < 0 && errno == EAGAIN)
            return 0;
        if (sent < 0)
            return -1;
        close_queued(&channel->out_fds, count);
        count_as_sent(channel, (size_t)sent);
    }
    return 0;
}

static int queue_fd(struct buf *fds, int fd)
{
    if (!buf_reserve(fds, sizeof fd))
        return -1;
    int copy = fd_duplicate(fd);
    if (copy < 0)
        return -1;
    buf_add(fds, &copy, sizeof copy);
    return 0;
}

/* After a failure the queued descriptors no longer match the messages, so nothing more is sent. */
static int queue_fds(struct channel *channel, const struct outgoing *message)
{
    for (size_t i = 0; i < message->fd_count; i++) {
        if (queue_fd(&channel->out_fds, message->fds[i]) < 0) {
            channel->out.failed = true;
            return -1;
        }
    }
    return 0;
}

static int add_frame(struct buf *out, const struct outgoing *message)
{
    size_t start = out->length;
    struct frame_header header = {.type = message->type, .fd_count = (uint32_t)message->fd_count};
    buf_add(out, &header, sizeof header);
    if (message->codec)
        message->codec(&(struct codec){.out = out}, (void *)message->data);
    else
        buf_add(out, message->data, message->size);
    if (out->failed)
        return fail_with(ENOMEM);
    if (out->length - start > BODY_MAX)
        return fail_with(E2BIG);
    header.size = (uint32_t)(out->length - start - sizeof header);
    memcpy(out->data + start, &header, sizeof header);
    return 0;
}

/* Takes a message that cannot be sent out of the queue again. Returns -1 and keeps errno. */
static int withdraw(struct channel *channel, size_t start)
{
    buf_truncate(&channel->out, start);
    return -1;
}

int channel_post(struct channel *channel, const struct outgoing *message)
{
    struct buf *out = &channel->out;
    size_t start = out->length;
    if (message->fd_count > MESSAGE_FDS_MAX)
        return fail_with(EMFILE);
    if (add_frame(out, message) < 0)
        return withdraw(channel, start);

    /* With nothing ahead in the queue, the descriptors need no duplicates. */
    if (start == 0) {
        ssize_t sent = send_some(channel, out->data, out->length, message->fds, message->fd_count);
        if (sent >= 0) {
            count_as_sent(channel, (size_t)sent);
            return 0;
        }
        if (errno != EAGAIN)
            return withdraw(channel, start);
    }
    if (queue_fds(channel, message) < 0)
        return withdraw(channel, start);
    return channel_flush(channel);
}

static int wait_for(const struct channel *channel, short events)
{
    struct pollfd watch = {.fd = channel->fd, .events = events};
    if (poll(&watch, 1, -1) < 0 && errno != EINTR)
        return -1;
    return 0;
}

int channel_flush_blocking(struct channel *channel)
{
    while (channel->out.length) {
        if (wait_for(channel, POLLOUT) < 0)
            return -1;
        if (channel_flush(channel) < 0)
            return -1;
    }
    return 0;
}

int channel_send_blocking(struct channel *channel, const struct outgoing *message)
{
    if (channel_post(channel, message) < 0)
        return -1;
    return channel_flush_blocking(channel);
}

short channel_events(const struct channel *channel)
{
    if (channel->out.length)
        return POLLIN | POLLOUT;
    return POLLIN;
}

/* Reads grow with the part of a message that is already here, so a long one takes few of them. */
static size_t read_size(const struct channel *channel)
{
    size_t least = channel->bulk ? 128 * KIB : 8 * KIB;
    return larger(least, smaller(channel->in.length, MIB));
}

/* Returns 1 if bytes arrived, 0 if none are there yet, and -1 at the end or on an error. */
static int read_some(struct channel *channel)
{
    union control control;
    size_t size = read_size(channel);
    char *room = buf_reserve(&channel->in, size);
    if (!room)
        return fail_with(ENOMEM);
    /* The room is taken first: a descriptor that arrived and could not be stored would leak. */
    if (!buf_reserve(&channel->in_fds, sizeof control))
        return fail_with(ENOMEM);

    struct iovec vector = {room, size};
    struct msghdr packet = {.msg_iov = &vector,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t got =
        TEMP_FAILURE_RETRY(recvmsg(channel->fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
    if (got < 0 && errno == ENOTSOCK) {
        packet.msg_controllen = 0;
        got = read(channel->fd, room, size);
    }
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (got < 0)
        return -1;

    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        buf_add(&channel->in_fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    buf_commit(&channel->in, (size_t)got);
    if (got == 0)
        return fail_with(EPIPE);
    if (packet.msg_flags & MSG_CTRUNC)
        return fail_with(EMFILE);
    return 1;
}

/* The peer may be hostile, so no size in a header is used before it is checked. */
static int take_message(struct channel *channel, struct message *message)
{
    struct frame_header header;
    if (channel->in.length < sizeof header)
        return 0;
    memcpy(&header, channel->in.data, sizeof header);
    if (header.size > BODY_MAX || header.fd_count > MESSAGE_FDS_MAX)
        return fail_with(EBADMSG);
    if (channel->in.length - sizeof header < header.size)
        return 0;
    size_t fd_bytes = header.fd_count * sizeof(int);
    if (channel->in_fds.length < fd_bytes)
        return fail_with(EBADMSG);

    message->type = header.type;
    message->fd_count = header.fd_count;
    memcpy(message->fds, buf_text(&channel->in_fds), fd_bytes);
    buf_add(&message->body, channel->in.data + sizeof header, header.size);
    buf_drop(&channel->in_fds, fd_bytes);
    buf_drop(&channel->in, sizeof header + header.size);
    if (message->body.failed)
        return fail_with(ENOMEM);
    return 1;
}

int channel_receive(struct channel *channel, struct message *message)
{
    for (;;) {
        int taken = take_message(channel, message);
        if (taken != 0)
            return taken;
        int arrived = read_some(channel);
        if (arrived <= 0)
            return arrived;
    }
}

int channel_flush_and_receive(struct channel *channel, struct message *message)
{
    if (channel_flush(channel) < 0)
        return -1;
    return channel_receive(channel, message);
}

int channel_receive_blocking(struct channel *channel, struct message *message)
{
    for (;;) {
        int received = channel_receive(channel, message);
        if (received != 0)
            return received;
        if (wait_for(channel, POLLIN) < 0)
            return -1;
    }
}

int message_take_fd(struct message *message)
{
    for (size_t i = 0; i < message->fd_count; i++)
        if (message->fds[i] >= 0)
            return fd_take(&message->fds[i]);
    return fail_with(EBADMSG);
}

int message_decode(const struct message *message, codec_function *function, void *structure,
                   struct arena *arena)
{
    return codec_decode(function, structure, buf_text(&message->body), message->body.length, arena);
}

int message_value(const struct message *message, void *value, size_t size)
{
    if (message->body.length != size)
        return fail_with(EBADMSG);
    memcpy(value, buf_text(&message->body), size);
    return 0;
}

void message_free(struct message *message)
{
    for (size_t i = 0; i < message->fd_count; i++)
        fd_close(&message->fds[i]);
    message->fd_count = 0;
    buf_free(&message->body);
}
