/* Carries streams over the link. A sender spends credit, which the receiver gives back. */
#include "tiers/guest/tunnel.h"

#include "common/base/file.h"

/* Draining may overrun the window by what a pipe can hold. */
enum {
    CHUNK = 64 * 1024,
    WINDOW = 4 * CHUNK,
    DRAIN_MAX = 1 << 20,
    HELD_MAX = WINDOW + DRAIN_MAX + 2 * CHUNK
};

struct tunnel_stream {
    struct tunnel_stream *next;
    uint32_t run;
    int number; /* Which standard stream of that command. */
    int fd;     /* -1 once it has ended. tunnel_step then frees it. */
    bool sending;
    bool ending;     /* The peer has closed its side. */
    int64_t credit;  /* How much more may be sent. */
    struct buf held; /* What has arrived and is not written yet. */
};

/* What follows it in LINK_DATA is the data. */
struct stream_header {
    uint32_t run;
    int32_t number;
    uint32_t credit;
};

#define each_stream(item, tunnel)                                                                  \
    for (struct tunnel_stream *item = (tunnel)->streams; item; item = item->next)

int tunnel_add(struct tunnel *tunnel, uint32_t run, int number, int fd, bool sending)
{
    struct tunnel_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        fd_close(&fd);
        return -1;
    }
    *stream = (struct tunnel_stream){.next = tunnel->streams,
                                     .run = run,
                                     .number = number,
                                     .fd = fd,
                                     .sending = sending,
                                     .credit = WINDOW};
    tunnel->streams = stream;
    return 0;
}

static void post_control(struct tunnel *tunnel, uint32_t type, const struct tunnel_stream *stream,
                         uint32_t credit)
{
    struct stream_header header = {.run = stream->run, .number = stream->number, .credit = credit};
    (void)channel_post(tunnel->link,
                       &(struct outgoing){.type = type, .data = &header, .size = sizeof header});
}

static void end_stream(struct tunnel *tunnel, struct tunnel_stream *stream)
{
    if (stream->fd >= 0 && !stream->ending)
        post_control(tunnel, LINK_CLOSE, stream, 0);
    fd_close(&stream->fd);
    buf_free(&stream->held);
}

/* Returns how much it sent. */
static size_t send_some(struct tunnel *tunnel, struct tunnel_stream *stream)
{
    struct {
        struct stream_header header;
        char data[CHUNK];
    } packet;
    if (stream->fd < 0)
        return 0;
    if (!fd_ready(stream->fd, POLLIN, 0))
        return 0;
    ssize_t got = read(stream->fd, packet.data, sizeof packet.data);
    if (got < 0 && fd_error_is_temporary(errno))
        return 0;
    if (got <= 0) {
        end_stream(tunnel, stream);
        return 0;
    }
    packet.header = (struct stream_header){.run = stream->run, .number = stream->number};
    stream->credit -= got;
    (void)channel_post(tunnel->link,
                       &(struct outgoing){.type = LINK_DATA,
                                          .data = &packet,
                                          .size = sizeof packet.header + (size_t)got});
    return (size_t)got;
}

/* A reader that has left wants no more, as outside. Any other failure loses output. */
static void report_failed_write(const struct tunnel *tunnel, const struct tunnel_stream *stream)
{
    if (errno == EPIPE || errno == ECONNRESET)
        return;
    if (tunnel->lost)
        tunnel->lost(tunnel->context, stream->run, stream->number);
}

static void deliver(struct tunnel *tunnel, struct tunnel_stream *stream)
{
    struct buf *held = &stream->held;
    size_t done = 0;
    while (done < held->length) {
        ssize_t wrote = fd_write_some(stream->fd, held->data + done, held->length - done);
        if (wrote < 0 && !fd_error_is_temporary(errno)) {
            report_failed_write(tunnel, stream);
            end_stream(tunnel, stream);
            return;
        }
        if (wrote <= 0)
            break;
        done += (size_t)wrote;
    }
    buf_drop(held, done);
    if (stream->ending && !held->length)
        end_stream(tunnel, stream);
    else if (done)
        post_control(tunnel, LINK_CREDIT, stream, (uint32_t)done);
}

static void watch_stream(const struct tunnel *tunnel, const struct tunnel_stream *stream,
                         struct watch *watch)
{
    if (stream->sending) {
        if (stream->credit > 0 && tunnel->link->out.length < WINDOW)
            watch_add(watch, stream->fd, POLLIN);
    } else if (stream->held.length) {
        watch_add(watch, stream->fd, POLLOUT);
    } else {
        /* Even with no events asked for, poll says when the reader leaves. */
        watch_add(watch, stream->fd, 0);
    }
}

void tunnel_watch(const struct tunnel *tunnel, struct watch *watch)
{
    each_stream (stream, tunnel)
        watch_stream(tunnel, stream, watch);
}

static void step_stream(struct tunnel *tunnel, struct tunnel_stream *stream, short events)
{
    if (!events)
        return;
    if (stream->sending)
        send_some(tunnel, stream);
    else if (events & (POLLERR | POLLHUP))
        end_stream(tunnel, stream);
    else
        deliver(tunnel, stream);
}

void tunnel_step(struct tunnel *tunnel, const struct watch *watch)
{
    struct tunnel_stream **place = &tunnel->streams;
    while (*place) {
        struct tunnel_stream *stream = *place;
        step_stream(tunnel, stream, watch_got(watch, stream->fd));
        if (stream->fd >= 0) {
            place = &stream->next;
        } else {
            *place = stream->next;
            free(stream);
        }
    }
}

static struct tunnel_stream *find(const struct tunnel *tunnel, uint32_t run, int number)
{
    each_stream (stream, tunnel) {
        if (stream->fd < 0)
            continue;
        if (stream->run == run && stream->number == number)
            return stream;
    }
    return NULL;
}

/* A peer cannot give back more credit than was spent. */
static int take_credit(struct tunnel_stream *stream, uint32_t credit)
{
    stream->credit += credit;
    if (stream->credit > WINDOW)
        return -1;
    return 0;
}

/* A peer that ignores the window must not make this end hold more and more. */
static int take_data(struct tunnel_stream *stream, const char *data, size_t size)
{
    if (stream->sending)
        return -1;
    if (stream->held.length + size > HELD_MAX)
        return -1;
    buf_add(&stream->held, data, size);
    if (stream->held.failed)
        return -1;
    return 0;
}

int tunnel_receive(struct tunnel *tunnel, const struct message *message)
{
    struct stream_header header;
    if (message->body.length < sizeof header)
        return -1;
    memcpy(&header, message->body.data, sizeof header);
    size_t size = message->body.length - sizeof header;
    /* What was on its way when a stream closed is dropped. */
    struct tunnel_stream *stream = find(tunnel, header.run, header.number);
    if (!stream)
        return 0;
    if (message->type == LINK_CREDIT)
        return take_credit(stream, header.credit);
    if (message->type == LINK_CLOSE)
        stream->ending = true;
    else if (take_data(stream, message->body.data + sizeof header, size) < 0)
        return -1;
    deliver(tunnel, stream);
    return 0;
}

static void drain(struct tunnel *tunnel, struct tunnel_stream *stream)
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
    struct tunnel_stream *stream = find(tunnel, run, number);
    if (stream)
        end_stream(tunnel, stream);
}
