/* Streams with credit. */
#include "tiers/guest/tunnel.h"

#include "common/base/file.h"

/* Draining may overrun the window by what a pipe can hold. */
enum {
    CHUNK = 64 * 1024,
    WINDOW = 4 * CHUNK,
    DRAIN_MAX = 1 << 20,
    HELD_MAX = WINDOW + DRAIN_MAX + 2 * CHUNK
};

struct stream {
    struct stream *next;
    uint32_t run;
    int number, fd;
    bool sending, ending;
    int64_t credit;
    struct buf held;
};

/* What follows it in LINK_DATA is the data. */
struct stream_header {
    uint32_t run;
    int32_t number;
    uint32_t credit;
};

#define each_stream(item, tunnel)                                                                  \
    for (struct stream *item = (tunnel)->streams; item; item = item->next)

int tunnel_add(struct tunnel *tunnel, uint32_t run, int number, int fd, bool sending)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream) {
        fd_close(&fd);
        return -1;
    }
    *stream = (struct stream){tunnel->streams, run, number, fd, sending, false, WINDOW, {0}};
    tunnel->streams = stream;
    return 0;
}

static void post_control(struct tunnel *tunnel, uint32_t type, const struct stream *stream,
                         uint32_t credit)
{
    struct stream_header header = {stream->run, stream->number, credit};
    (void)channel_post(tunnel->link,
                       &(struct outgoing){.type = type, .data = &header, .size = sizeof header});
}

static void end(struct tunnel *tunnel, struct stream *stream)
{
    if (stream->fd >= 0 && !stream->ending)
        post_control(tunnel, LINK_CLOSE, stream, 0);
    fd_close(&stream->fd);
    buf_free(&stream->held);
}

/* Returns how much it sent. */
static size_t send_some(struct tunnel *tunnel, struct stream *stream)
{
    struct {
        struct stream_header header;
        char data[CHUNK];
    } packet;
    if (stream->fd < 0 || !fd_ready(stream->fd, POLLIN, 0))
        return 0;
    ssize_t got = read(stream->fd, packet.data, sizeof packet.data);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        end(tunnel, stream);
    if (got <= 0)
        return 0;
    packet.header = (struct stream_header){stream->run, stream->number, 0};
    stream->credit -= got;
    (void)channel_post(tunnel->link,
                       &(struct outgoing){.type = LINK_DATA,
                                          .data = &packet,
                                          .size = sizeof packet.header + (size_t)got});
    return (size_t)got;
}

static void deliver(struct tunnel *tunnel, struct stream *stream)
{
    size_t done = 0;
    ssize_t wrote = 0;
    while (done < stream->held.length &&
           (wrote = fd_write_some(stream->fd, stream->held.data + done,
                                  stream->held.length - done)) > 0)
        done += (size_t)wrote;
    bool broken = wrote < 0 && errno != EAGAIN && errno != EINTR;
    /* A reader that has left wants no more, as outside. Any other failure loses output. */
    bool reader_left = errno == EPIPE || errno == ECONNRESET;
    if (broken && !reader_left && tunnel->lost)
        tunnel->lost(tunnel->context, stream->run, stream->number);
    buf_drop(&stream->held, done);
    if (broken || (stream->ending && !stream->held.length))
        end(tunnel, stream);
    else if (done)
        post_control(tunnel, LINK_CREDIT, stream, (uint32_t)done);
}

void tunnel_watch(const struct tunnel *tunnel, struct watch *watch)
{
    each_stream (stream, tunnel)
        if (!stream->sending)
            watch_add(watch, stream->fd, stream->held.length ? POLLOUT : 0);
        else if (stream->credit > 0 && tunnel->link->out.length < WINDOW)
            watch_add(watch, stream->fd, POLLIN);
}

void tunnel_step(struct tunnel *tunnel, const struct watch *watch)
{
    for (struct stream **place = &tunnel->streams, *stream; (stream = *place);) {
        short got = watch_got(watch, stream->fd);
        if (got && stream->sending)
            send_some(tunnel, stream);
        else if (got & (POLLERR | POLLHUP))
            end(tunnel, stream);
        else if (got)
            deliver(tunnel, stream);
        if (stream->fd >= 0) {
            place = &stream->next;
        } else {
            *place = stream->next;
            free(stream);
        }
    }
}

static struct stream *find(const struct tunnel *tunnel, uint32_t run, int number)
{
    each_stream (stream, tunnel)
        if (stream->run == run && stream->number == number && stream->fd >= 0)
            return stream;
    return NULL;
}

int tunnel_receive(struct tunnel *tunnel, const struct message *message)
{
    struct stream_header header;
    if (message->body.length < sizeof header)
        return -1;
    memcpy(&header, message->body.data, sizeof header);
    size_t size = message->body.length - sizeof header;
    /* What was on its way when a stream closed is dropped. */
    struct stream *stream = find(tunnel, header.run, header.number);
    if (!stream)
        return 0;
    if (message->type == LINK_CREDIT) {
        stream->credit += header.credit;
        return stream->credit > WINDOW ? -1 : 0;
    }
    if (message->type == LINK_CLOSE) {
        stream->ending = true;
    } else {
        if (stream->sending || stream->held.length + size > HELD_MAX)
            return -1;
        buf_add(&stream->held, message->body.data + sizeof header, size);
        if (stream->held.failed)
            return -1;
    }
    deliver(tunnel, stream);
    return 0;
}

static void drain(struct tunnel *tunnel, struct stream *stream)
{
    for (size_t total = 0; total < DRAIN_MAX;) {
        size_t sent = send_some(tunnel, stream);
        if (!sent)
            return;
        total += sent;
    }
}

void tunnel_drain(struct tunnel *tunnel, uint32_t run)
{
    each_stream (stream, tunnel)
        if (stream->run == run && stream->sending)
            drain(tunnel, stream);
}

bool tunnel_delivered(const struct tunnel *tunnel, uint32_t run)
{
    each_stream (stream, tunnel)
        if (stream->run == run && stream->held.length)
            return false;
    return true;
}

void tunnel_close(struct tunnel *tunnel, uint32_t run, int number)
{
    struct stream *stream = find(tunnel, run, number);
    if (stream)
        end(tunnel, stream);
}
