/* Keeps the links of a live pool. */
#include "caller/run/links.h"

#include <sys/epoll.h>

int channel_watch(int events, const struct channel *channel)
{
    struct epoll_event wanted = {.events = EPOLLIN};
    if (channel->out.length)
        wanted.events |= EPOLLOUT;
    if (epoll_ctl(events, EPOLL_CTL_MOD, channel->fd, &wanted) == 0)
        return 0;
    return epoll_ctl(events, EPOLL_CTL_ADD, channel->fd, &wanted);
}

/* Closing alone would leave it in the set while a child of the caller holds a copy. */
void channel_close_watched(int events, struct channel *channel)
{
    if (channel->fd >= 0) {
        (void)epoll_ctl(events, EPOLL_CTL_DEL, channel->fd, NULL);
        shutdown(channel->fd, SHUT_RDWR);
    }
    channel_close(channel);
}

struct links *links_new(const char *name, bool is_server)
{
    cleanup_fd int events = epoll_create1(EPOLL_CLOEXEC);
    if (events < 0)
        return NULL;
    struct links *links = malloc(sizeof *links);
    if (!links)
        return NULL;
    *links = (struct links){
        .is_server = is_server, .events = fd_take(&events), .lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(links->name, sizeof links->name, "%s", name);
    return links;
}

static void remove_link(struct links *links, struct link **place)
{
    struct link *link = *place;
    *place = link->next;
    channel_close_watched(links->events, &link->channel);
    free(link);
}

void links_close(struct links *links)
{
    pthread_mutex_lock(&links->lock);
    links->is_closed = true;
    while (links->first)
        remove_link(links, &links->first);
    pthread_mutex_unlock(&links->lock);
}

void links_free(struct links *links)
{
    if (!links)
        return;
    links_close(links);
    fd_close(&links->events);
    arena_free(&links->arena);
    free(links);
}

static int post(const struct links *links, struct link *link, const struct outgoing *message)
{
    if (channel_post(&link->channel, message) < 0)
        return -1;
    return channel_watch(links->events, &link->channel);
}

static int post_hosts(const struct links *links, struct link *link, const host_rules *rules)
{
    if (!link->takes_hosts || !rules->count)
        return 0;
    return post(links, link,
                &(struct outgoing){.type = MSG_HOSTS, .codec = host_rules_codec, .data = rules});
}

static struct limits limits_after(const struct link *link, const struct limits *wanted)
{
    if (!link->takes_limits)
        return link->limits;
    return limits_raised(link->limits, *wanted, link->enforcement);
}

static int post_limits(const struct links *links, struct link *link)
{
    struct limits raised = limits_after(link, &links->limits);
    if (raised.memory == link->limits.memory && raised.pids == link->limits.pids)
        return 0;
    link->limits = raised;
    return post(links, link,
                &(struct outgoing){.type = MSG_RAISE, .data = &raised, .size = sizeof raised});
}

static int post_grant(const struct links *links, struct link *link, const host_rules *rules)
{
    if (post_hosts(links, link, rules) < 0)
        return -1;
    return post_limits(links, link);
}

/* Takes *fd. A link that has failed stays in the list, until its end is seen. */
static int add_locked(struct links *links, const struct plan *plan, int *fd)
{
    if (links->is_closed)
        return 0;
    struct link *link = malloc(sizeof *link);
    if (!link)
        return -1;
    links->last_id++;
    *link = (struct link){.next = links->first,
                          .id = links->last_id,
                          .channel.fd = fd_take(fd),
                          .is_session = plan_is_session(plan),
                          .takes_hosts = plan->takes_hosts,
                          .takes_limits = plan->takes_limits,
                          .limits = plan->limits,
                          .enforcement = plan->placement.enforcement};
    links->first = link;
    if (channel_watch(links->events, &link->channel) < 0)
        return -1;
    return post_grant(links, link, &links->granted);
}

int links_add(struct links *links, const struct plan *plan, struct channel *keeper)
{
    int pair[2];
    if (!links)
        return 0;
    if (!plan->takes_hosts && !plan_is_session(plan))
        return 0;
    if (channel_pair(pair) < 0)
        return -1;
    cleanup_fd int own_end = pair[0];
    cleanup_fd int keepers_end = pair[1];
    pthread_mutex_lock(&links->lock);
    int result = add_locked(links, plan, &own_end);
    pthread_mutex_unlock(&links->lock);
    if (result < 0)
        return -1;
    return channel_send_blocking(
        keeper, &(struct outgoing){.type = MSG_LINK, .fds = &keepers_end, .fd_count = 1});
}

static int grant_locked(struct links *links, const host_rules *rules)
{
    int result = 0;
    each (rule, *rules) {
        struct host_rule copy = *rule;
        copy.name = arena_copy(&links->arena, rule->name);
        *vec_push(&links->arena, &links->granted) = copy;
    }
    if (links->arena.failed)
        return fail_with(ENOMEM);
    /* EPIPE means that the sandbox has just ended. */
    for (struct link *link = links->first; link; link = link->next)
        if (post_grant(links, link, rules) < 0 && errno != EPIPE)
            result = -1;
    return result;
}

int links_grant(struct links *links, const host_rules *rules, const struct limits *limits)
{
    pthread_mutex_lock(&links->lock);
    links->limits = *limits;
    int result = grant_locked(links, rules);
    pthread_mutex_unlock(&links->lock);
    return result;
}

void links_answer(struct links *links, uint64_t id, struct host_answer answer)
{
    struct outgoing message = {.type = MSG_ANSWER, .data = &answer, .size = sizeof answer};
    pthread_mutex_lock(&links->lock);
    /* If this fails, the keeper's own time limit ends the wait. */
    for (struct link *link = links->first; link; link = link->next)
        if (link->id == id)
            (void)post(links, link, &message);
    pthread_mutex_unlock(&links->lock);
}

static int receive_locked(struct links *links, uint64_t *id, struct message *message)
{
    for (struct link **place = &links->first; *place; place = &(*place)->next) {
        struct channel *channel = &(*place)->channel;
        bool had_queue = channel->out.length > 0;
        int received = channel_flush_and_receive(channel, message);
        if (had_queue)
            (void)channel_watch(links->events, channel);
        if (received == 0)
            continue;
        *id = (*place)->id;
        if (received < 0)
            remove_link(links, place);
        return received;
    }
    return 0;
}

int links_receive(struct links *links, uint64_t *link, struct message *message)
{
    pthread_mutex_lock(&links->lock);
    int received = receive_locked(links, link, message);
    pthread_mutex_unlock(&links->lock);
    return received;
}

struct link_counts links_count(struct links *links, const struct limits *wanted)
{
    struct link_counts counts = {0};
    pthread_mutex_lock(&links->lock);
    for (const struct link *link = links->first; link; link = link->next) {
        struct limits limits = limits_after(link, wanted);
        if (!link->is_session)
            continue;
        counts.sessions++;
        if (!link->takes_hosts)
            counts.without_hosts++;
        if (limits.memory != wanted->memory)
            counts.without_memory++;
        if (limits.pids != wanted->pids)
            counts.without_pids++;
    }
    pthread_mutex_unlock(&links->lock);
    return counts;
}

uint64_t links_new_tag(struct links *links)
{
    return atomic_fetch_add(&links->last_tag, 1) + 1;
}

const char *links_label(struct arena *arena, const strings *argv)
{
    enum { END_SIZE = (COMMAND_LABEL_SIZE - 64) / 2 };
    cleanup_buf struct buf text = {0};
    each (word, *argv) {
        if (text.length)
            buf_puts(&text, " ");
        buf_puts(&text, *word);
    }
    const char *whole = buf_text(&text);
    if (text.length < COMMAND_LABEL_SIZE)
        return arena_copy(arena, whole);
    return arena_printf(arena, "%.*s [%zu bytes are left out] %s", END_SIZE, whole,
                        text.length - 2 * (size_t)END_SIZE, whole + text.length - END_SIZE);
}
