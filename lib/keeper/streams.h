/*
 * A command's standard streams.
 *
 * Pipes and terminals pass as they are. A file, FIFO or socket is pumped through a pipe: holding
 * the real one, a command could reopen it for writing, change its mode, or reach the host's
 * network. Standard error is pumped wherever the command cannot tell, because its last lines
 * explain a failure. For a guest, devices are pumped too, so that every failed write is seen here.
 */
#pragma once

#include "common/wire/messages.h"
#include "keeper/pump.h"

#include <termios.h>

enum { ORPHANS_MAX = 2 };

struct streams {
    struct pump input;
    struct pump outputs[2]; /* Standard output and standard error. */
    struct buf error_tail;  /* The last bytes of standard error. */
    bool sees_errors;       /* Standard error passes through the keeper, so error_tail is kept. */
    bool for_guest;
    bool keeps_outputs;       /* As with a shell, output goes on after the caller has let go. */
    bool merged;              /* Standard error goes through outputs[0]. */
    bool input_left_over;     /* The command ended before it had read all that it was given. */
    int orphans[ORPHANS_MAX]; /* Pipes that the caller reads, until it lets go of the command. */
    struct pump drains[ORPHANS_MAX]; /* From then on, these empty those pipes. */
    /* If standard input is a file: it and the command's pipe, to give back what was read ahead. */
    int input_file, input_pipe;

    /* With a private terminal. */
    int callers[2];       /* The caller's input and output. */
    int master;           /* Of the command's terminal. */
    int raw_terminal;     /* The caller's terminal while it is in raw mode, or -1. */
    struct termios saved; /* Its settings before that. */
    bool hung_up; /* The keeper closed `master`, because the output could not be passed on. */
};

void streams_init(struct streams *streams, bool for_guest);
/* Rewrites launch->fds and the message's descriptors into what the command is to get. */
int streams_connect(struct streams *streams, struct launch *launch, struct message *message,
                    sbx_error **err);
/* Takes the master side of the command's terminal. */
int streams_attach_terminal(struct streams *streams, int master);
void streams_resize(const struct streams *streams);
/* The command has stopped: the caller gets its terminal back, and what is typed is left unread. */
void streams_suspend(struct streams *streams);
/* Undoes that, unless the command has ended meanwhile. */
void streams_resume(struct streams *streams);
void streams_watch(const struct streams *streams, struct watch *watch);
void streams_step(struct streams *streams, const struct watch *watch);
/* The command has ended: input stops, and the output that it left is passed on. */
void streams_settle(struct streams *streams);
bool streams_settled(const struct streams *streams);
/* Fails `result` for each stream that lost something, or that has not passed it all on by now. */
void streams_report(struct streams *streams, struct arena *arena, struct result *result);
/* Gives the caller its terminal back as it was. */
void streams_restore(struct streams *streams);
/*
 * The caller has let go: processes left in the background write to nowhere, without SIGPIPE. But
 * see `keeps_outputs`.
 */
void streams_orphan(struct streams *streams);
/* Whether any pump still runs. */
bool streams_busy(const struct streams *streams);
void streams_close(struct streams *streams);
