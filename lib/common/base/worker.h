/* Does one piece of slow work on a thread, for a caller whose event loop must not wait for it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* All zero is an idle worker. */
struct worker {
    bool busy;
    pthread_t thread;
    int events; /* The caller's epoll descriptor. */
    int done;   /* An eventfd in that set. */
    void (*work)(void *argument);
    void *argument;
};

/*
 * Starts `work`, and makes the epoll descriptor `events` readable when it is done. If no thread can
 * be started, the work is done before this returns.
 */
void worker_start(struct worker *worker, int events, void (*work)(void *), void *argument);
/* Whether no work is under way. Once it is true, the caller sees all that the work wrote. */
bool worker_idle(struct worker *worker);
/* Waits until it is idle. */
void worker_wait(struct worker *worker);

/* The thread starts with every signal blocked, so that it never runs a handler of the caller. */
bool thread_create(pthread_t *thread, void *(*function)(void *), void *argument);
