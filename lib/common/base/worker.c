/* A thread that lasts for one piece of work. */
#include "common/base/worker.h"

#include "common/base/watch.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define STACK_SIZE MIB

static void *perform(void *argument)
{
    struct worker *worker = argument;
    worker->work(worker->argument);
    /* Adding 1 to a new eventfd has no way to fail, but a lost wake-up would hang the caller. */
    while (eventfd_write(worker->done, 1) < 0)
        clock_sleep(MILLISECOND);
    return NULL;
}

bool thread_create(pthread_t *thread, void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigset_t before;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    (void)pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, &attributes, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return code == 0;
}

/* A forked child's copy of the eventfd would keep it in the epoll set, so it is taken out first. */
static void close_done(struct worker *worker)
{
    if (worker->done >= 0)
        (void)epoll_ctl(worker->events, EPOLL_CTL_DEL, worker->done, NULL);
    fd_close(&worker->done);
}

static bool open_done(struct worker *worker)
{
    struct epoll_event readable = {.events = EPOLLIN};
    worker->done = eventfd(0, EFD_CLOEXEC);
    if (worker->done < 0)
        return false;
    return epoll_ctl(worker->events, EPOLL_CTL_ADD, worker->done, &readable) == 0;
}

static bool start_thread(struct worker *worker)
{
    if (!open_done(worker))
        return false;
    return thread_create(&worker->thread, perform, worker);
}

void worker_start(struct worker *worker, int events, void (*work)(void *), void *argument)
{
    *worker = (struct worker){.events = events, .work = work, .argument = argument};
    if (start_thread(worker)) {
        worker->busy = true;
        return;
    }
    close_done(worker);
    work(argument);
}

void worker_wait(struct worker *worker)
{
    if (!worker->busy)
        return;
    pthread_join(worker->thread, NULL);
    close_done(worker);
    worker->busy = false;
}

bool worker_idle(struct worker *worker)
{
    if (worker->busy && fd_ready(worker->done, POLLIN, 0))
        worker_wait(worker);
    return !worker->busy;
}
