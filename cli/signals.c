/* Catches the signals that are meant for the command. */
#include "signals.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* Under nohup SIGHUP is ignored, and then the command must not get it either. */
static bool should_forward_hangup(void)
{
    struct sigaction action;
    if (sigaction(SIGHUP, NULL, &action) < 0)
        return false;
    return action.sa_handler != SIG_IGN;
}

static sigset_t forwarded_signals(void)
{
    static const int forwarded[] = {SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGWINCH, SIGTSTP, SIGCONT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof forwarded / sizeof *forwarded; i++)
        sigaddset(&set, forwarded[i]);
    if (should_forward_hangup())
        sigaddset(&set, SIGHUP);
    return set;
}

void hold_signals(void)
{
    sigset_t set = forwarded_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
}

int catch_signals(void)
{
    sigset_t set = forwarded_signals();
    hold_signals();
    return signalfd(-1, &set, SFD_CLOEXEC);
}

void forward_signal(int signals, void (*send)(void *command, int signal), void *command)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo != SIGTSTP) {
        send(command, (int)info.ssi_signo);
        return;
    }
    /* The command leads its own session, where the kernel would discard SIGTSTP. */
    send(command, SIGSTOP);
    raise(SIGSTOP);
}

void prepare_for_last_words(void)
{
    sigset_t set;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}
