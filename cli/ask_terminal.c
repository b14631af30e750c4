/* Shows the open questions one at a time, and sends the person's answers. */
#include "ask_terminal.h"

#include "common/base/json.h"
#include "common/base/watch.h"

#include <ctype.h>
#include <sandbox/sandbox.h>
#include <sys/ioctl.h>
#include <termios.h>

/* Sandboxes come and go with nothing to tell of that, so their list is read again and again. */
#define LOOK_INTERVAL (SECOND / 4)
/* A key that was meant for a question which has just gone must not answer the next. */
#define PAUSE_AFTER_LOSS (2 * SECOND)

enum reply { REPLY_NONE, REPLY_YES, REPLY_ALWAYS, REPLY_NO, REPLY_UNCLEAR, REPLY_END };

struct shown_question {
    json_object *sandbox, *question;
};

static const char *text_of(json_object *object, const char *key)
{
    return json_text(json_member(object, key));
}

static void complain_of(sbx_error *error)
{
    fprintf(stderr, "sbx-ctl: %s\n", error ? sbx_error_message(error) : "out of memory");
    sbx_error_free(error);
}

static json_object *list_sandboxes(void)
{
    sbx_error *error = NULL;
    cleanup_free char *text = sbx_live_list(SBX_LIST_JSON, &error);
    json_object *list = text ? json_tokener_parse(text) : NULL;
    if (!list)
        complain_of(error);
    return list;
}

static bool same_member(json_object *a, json_object *b, const char *key)
{
    return json_object_equal(json_member(a, key), json_member(b, key));
}

static bool is_open(const struct shown_question *shown)
{
    cleanup_json json_object *list = list_sandboxes();
    each_json (sandbox, list) {
        if (!same_member(sandbox, shown->sandbox, "name") ||
            !same_member(sandbox, shown->sandbox, "pid"))
            continue;
        each_json (question, json_member(sandbox, "questions"))
            if (same_member(question, shown->question, "number"))
                return true;
    }
    return false;
}

/* It reads byte by byte, so that later lines stay where poll can see them. */
static enum reply read_reply(void)
{
    char word[8] = "";
    size_t length = 0;
    char letter;
    if (!fd_ready(STDIN_FILENO, POLLIN, LOOK_INTERVAL))
        return REPLY_NONE;
    for (;;) {
        if (read(STDIN_FILENO, &letter, 1) != 1)
            return REPLY_END;
        if (letter == '\n')
            break;
        if (!isspace((unsigned char)letter) && length + 1 < sizeof word)
            word[length++] = (char)tolower((unsigned char)letter);
    }
    if (index_of(WORDS("y", "yes"), word) >= 0)
        return REPLY_YES;
    if (index_of(WORDS("a", "always"), word) >= 0)
        return REPLY_ALWAYS;
    if (index_of(WORDS("n", "no"), word) >= 0)
        return REPLY_NO;
    return REPLY_UNCLEAR;
}

static void show_choices(const struct shown_question *shown)
{
    const char *file = text_of(shown->sandbox, "policy_file");
    if (file)
        printf("[y]es, [a]lways (saved in %s) or [n]o? ", file);
    else
        fputs("[y]es or [n]o? ", stdout);
    fflush(stdout);
}

static int allow(const char *name, const char *host, unsigned flags, sbx_error **error)
{
    sbx_policy *options = sbx_policy_new();
    cleanup_free char *said = NULL;
    if (options && sbx_policy_set(options, "allow-host", host, error) == 0)
        said = sbx_allow(name, options, flags, error);
    sbx_policy_free(options);
    if (!said)
        return -1;
    fputs(said, stdout);
    return 0;
}

static void send_reply(const struct shown_question *shown, enum reply reply)
{
    const char *name = text_of(shown->sandbox, "name");
    const char *host = text_of(shown->question, "host");
    sbx_error *error = NULL;
    int result;
    if (reply == REPLY_NO)
        result = sbx_deny(name, host, &error);
    else
        result = allow(name, host, reply == REPLY_ALWAYS ? SBX_ALLOW_SAVE : 0, &error);
    if (result < 0)
        complain_of(error);
    else if (reply == REPLY_NO)
        printf("Refused %s in %s.\n", host, name);
}

static void tell_of_loss(const struct shown_question *shown)
{
    printf("\nThis question is no longer open. To allow it anyway: sbx-ctl allow %s --allow-host "
           "'%s'\n",
           text_of(shown->sandbox, "name"), text_of(shown->question, "host"));
    fflush(stdout);
    if (isatty(STDIN_FILENO))
        clock_sleep(PAUSE_AFTER_LOSS);
}

/* Returns false at the end of the input. */
static bool put_question(const struct shown_question *shown)
{
    /* What was typed before the question is no answer to it. */
    (void)tcflush(STDIN_FILENO, TCIFLUSH);
    printf("\n%s%s\n", isatty(STDOUT_FILENO) ? "\a" : "", text_of(shown->question, "text"));
    show_choices(shown);
    for (;;) {
        enum reply reply = read_reply();
        if (reply == REPLY_END)
            return false;
        if (!is_open(shown)) {
            tell_of_loss(shown);
            return true;
        }
        if (reply == REPLY_UNCLEAR) {
            show_choices(shown);
        } else if (reply != REPLY_NONE) {
            send_reply(shown, reply);
            fflush(stdout);
            return true;
        }
    }
}

static struct shown_question first_question(json_object *list)
{
    each_json (sandbox, list)
        each_json (question, json_member(sandbox, "questions"))
            return (struct shown_question){sandbox, question};
    return (struct shown_question){0};
}

/* To poll, /dev/null and the end of a file are always readable. */
static bool input_has_ended(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    int waiting = 0;
    if (poll(&input, 1, 0) <= 0)
        return false;
    return ioctl(STDIN_FILENO, FIONREAD, &waiting) < 0 || waiting <= 0;
}

/* Returns false at the end of the input. Lines that wait in a pipe are kept for the questions. */
static bool idle(void)
{
    if (isatty(STDIN_FILENO))
        return read_reply() != REPLY_END;
    if (input_has_ended())
        return false;
    clock_sleep(LOOK_INTERVAL);
    return true;
}

int ask_in_terminal(void)
{
    if (!isatty(STDIN_FILENO) && input_has_ended()) {
        fputs("sbx-ctl: ask can read no answer, because its input has ended (run it in a "
              "terminal, or use sbx-ctl allow)\n",
              stderr);
        return -1;
    }
    puts("Waiting for the questions of sandboxes that run with --ask. Ctrl-C ends this.");
    fflush(stdout);
    for (;;) {
        cleanup_json json_object *list = list_sandboxes();
        if (!list)
            return -1;
        struct shown_question shown = first_question(list);
        bool goes_on = shown.question ? put_question(&shown) : idle();
        if (!goes_on)
            return 0;
    }
}
