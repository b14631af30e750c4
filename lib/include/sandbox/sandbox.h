/*
 * libsandbox: run commands in a Linux sandbox, with no daemon.
 *
 * A POLICY says what a sandbox allows, and a COMMAND what to run. Starting one under the other
 * gives a PROCESS, and its end a REPORT. A POOL makes many sandboxes from one policy, and a
 * SESSION is a sandbox that outlives its commands.
 *
 * Conventions:
 *  - A function that can fail returns -1 or NULL and, if `error` is not NULL, stores an sbx_error
 *    there. *error must be NULL or an earlier error, which is then freed.
 *  - A returned `char *` is yours to free(). A `const char *` belongs to the handle it came from.
 *  - Every *_free and *_close function accepts NULL.
 *  - Times are in microseconds and sizes in bytes.
 *  - The library never prints, exits or installs a signal handler, and does not depend on SIGCHLD.
 *  - A function that is said not to block leaves slow work to a short-lived thread, which has every
 *    signal blocked. The handle's descriptor tells of its end.
 *  - Any number of threads may use a pool at once, or read one policy or command. Use each other
 *    handle from one thread at a time. No handle is tied to the thread that made it.
 *  - Every sandbox ends when the calling process does, however it dies.
 */
#ifndef SANDBOX_SANDBOX_H
#define SANDBOX_SANDBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct sbx_error sbx_error;
typedef struct sbx_policy sbx_policy;
typedef struct sbx_command sbx_command;
typedef struct sbx_process sbx_process;
typedef struct sbx_report sbx_report;
typedef struct sbx_pool sbx_pool;
typedef struct sbx_session sbx_session;
typedef struct sbx_live sbx_live;
typedef struct sbx_outputs sbx_outputs;

/* The library's version, such as "0.1.0". */
const char *sbx_version(void);

/* ---- Errors ---- */

/* What failed, on what, and what to do about it. */
const char *sbx_error_message(const sbx_error *error);
/* The nearest errno value. */
int sbx_error_code(const sbx_error *error);
void sbx_error_free(sbx_error *error);

/* ---- Policies ---- */

/* The default sandbox. NULL if memory ran out. */
sbx_policy *sbx_policy_new(void);
void sbx_policy_free(sbx_policy *policy);

/*
 * Sets an option of sbx-run(1) by its long name: ("memory", "2g"). An option that repeats is added
 * to. A switch takes "true", "false" or NULL. Options set here outrank those of a "policy" file,
 * which outrank the "preset". Relative paths start at the current directory.
 */
int sbx_policy_set(sbx_policy *policy, const char *option, const char *value, sbx_error **error);

/*
 * Takes the option at argv[*index], with its value, and advances *index past it. Returns 1 if it
 * did, 0 at the end of the options (after skipping a "--"), or -1.
 */
int sbx_policy_parse_argument(sbx_policy *policy, int argc, char *const argv[], int *index,
                              sbx_error **error);

/* The value in force of an option (the last, if it repeats), or NULL. */
const char *sbx_policy_get(const sbx_policy *policy, const char *option);
/* The policy as a policy file that gives the same sandbox. */
char *sbx_policy_to_json(const sbx_policy *policy);
/* The list of options, for --help. */
char *sbx_policy_help(void);

/* "512m" and "1.5s", as the options take them. */
int sbx_parse_size(const char *text, uint64_t *bytes, sbx_error **error);
int sbx_parse_duration(const char *text, uint64_t *microseconds, sbx_error **error);

/* ---- Commands ---- */

/*
 * A program and its arguments, ending with NULL. An empty list runs the image's own command. It
 * gets the caller's standard streams unless told otherwise. These return NULL if memory ran out;
 * if it runs out in a setter, starting the command fails.
 */
sbx_command *sbx_command_new(const char *const argv[]);
/*
 * Shell text of any length. A NULL `shell` is bash where the sandbox has it, else sh. In a session,
 * the working directory, exported variables and the umask carry over from one script to the next,
 * and under bash so do functions and other variables. Nothing does from a script whose input stays
 * open: that is a background job. If they could not be kept, a note of the report says so. If the
 * directory has gone meanwhile, the next script is refused.
 */
sbx_command *sbx_command_new_script(const char *shell, const char *script);
void sbx_command_free(sbx_command *command);

/* Where to start. A relative path starts where the command would have started. */
void sbx_command_set_workdir(sbx_command *command, const char *path);
/* A variable for this command only. */
int sbx_command_set_env(sbx_command *command, const char *name, const char *value,
                        sbx_error **error);
/* A limit on wall-clock time. The policy's "timeout" still holds if it is shorter. */
void sbx_command_set_timeout(sbx_command *command, uint64_t microseconds);
/* Gives `fd` as stream 0, 1 or 2; -1 gives /dev/null. Keep it open until the command is started. */
void sbx_command_set_stream(sbx_command *command, int stream, int fd);
/* Gives these bytes as standard input, then end-of-file, unless `more` is to follow. */
void sbx_command_set_input(sbx_command *command, const void *data, size_t size, bool more);

enum sbx_capture {
    SBX_CAPTURE_MERGED = 1, /* Standard error goes into standard output, in order. */
    SBX_CAPTURE_TEXT = 2    /* Valid UTF-8, without escape sequences, redraws or binary data. */
};

/*
 * Keeps the output for sbx_process_take_output: at most `limit` bytes a stream, from its start and
 * its end, with the cut marked. Standard input is empty unless it is set.
 */
void sbx_command_capture(sbx_command *command, size_t limit, unsigned flags);
/* Makes violations available as they happen, through sbx_process_take_violations. */
void sbx_command_follow_violations(sbx_command *command);
/*
 * Gives this command a terminal of 200 columns, on which its input is typed, and whose screen is
 * its standard output. The "landlock" runtime refuses that.
 */
void sbx_command_set_terminal(sbx_command *command);
/* Names, in the audit log, for whom the command runs. */
void sbx_command_set_client(sbx_command *command, const char *name);

/* ---- Running ---- */

/*
 * Starts a command in a fresh sandbox, which ends with it. The policy and the command may be freed
 * at once. A failure that shows only later is a report with the outcome SBX_SETUP_FAILED.
 */
sbx_process *sbx_spawn(const sbx_policy *policy, const sbx_command *command, sbx_error **error);
/* sbx_spawn, then sbx_process_wait: the process that is returned has ended. */
sbx_process *sbx_run(const sbx_policy *policy, const sbx_command *command, sbx_error **error);

/*
 * Becomes readable when sbx_process_step has work to do and, after the report, once
 * sbx_process_free would not have to wait. Do not read or close it.
 */
int sbx_process_fd(const sbx_process *process);
/* Does that work without blocking. Returns the report once the command has ended, else NULL. */
const sbx_report *sbx_process_step(sbx_process *process);
/*
 * Waits for the end: no process of a fresh sandbox runs after it. Only if somebody has killed the
 * sandbox's keeper, the kernel may still be ending them. The report is the process's.
 */
const sbx_report *sbx_process_wait(sbx_process *process);

/* Signals the command's process group. With a terminal, SIGWINCH passes on the window's size. */
int sbx_process_signal(sbx_process *process, int signal, sbx_error **error);
/* Ends the command and all that it started. The report that follows says SBX_CANCELLED. */
void sbx_process_cancel(sbx_process *process);
/* More input, for a command whose input was set with `more`. At most 16 MiB wait unread. */
int sbx_process_write(sbx_process *process, const void *data, size_t size, bool more,
                      sbx_error **error);

/* What stream 1 or 2 has captured since the last call, with a NUL after it. `size` may be NULL. */
char *sbx_process_take_output(sbx_process *process, int stream, size_t *size);
/* The newest line of standard output, under SBX_CAPTURE_TEXT; "" if there is none. */
const char *sbx_process_last_line(sbx_process *process);
/* Begins to look for a text in the standard output that has not been taken. "" ends that. */
int sbx_process_await_text(sbx_process *process, const char *text, sbx_error **error);
/* Whether it has come. Ask after each step. */
bool sbx_process_saw_text(const sbx_process *process);
/* The violations since the last call, as a JSON list like the report's; NULL if there are none. */
char *sbx_process_take_violations(sbx_process *process);
/* Ends the command if it is still running, and waits until nothing of it is left. */
void sbx_process_free(sbx_process *process);

/* ---- Reports ---- */

typedef enum sbx_outcome {
    SBX_EXITED,
    SBX_SIGNALED,
    SBX_TIMEOUT,
    SBX_OOM,
    SBX_VIOLATION,
    SBX_CANCELLED,
    SBX_SETUP_FAILED,
    SBX_EXEC_FAILED
} sbx_outcome;

enum sbx_limit {
    SBX_LIMIT_MEMORY = 1,
    SBX_LIMIT_PIDS = 2,
    SBX_LIMIT_CPU_TIME = 4,
    SBX_LIMIT_OUTPUT = 8,
    SBX_LIMIT_DISK = 16
};

/* Exit statuses that are not the command's own. A signal N gives 128 + N. */
enum sbx_status {
    SBX_STATUS_TIMEOUT = 124,
    SBX_STATUS_FAILED = 125,
    SBX_STATUS_CANNOT_EXECUTE = 126,
    SBX_STATUS_NOT_FOUND = 127
};

/* As the JSON report spells it. */
const char *sbx_outcome_name(sbx_outcome outcome);
sbx_outcome sbx_report_outcome(const sbx_report *report);
/* The exit status that sbx-run gives. */
int sbx_report_exit_code(const sbx_report *report);
/* The signal that ended the command, or 0. */
int sbx_report_signal(const sbx_report *report);
uint64_t sbx_report_wall_time(const sbx_report *report);
uint64_t sbx_report_cpu_time(const sbx_report *report);
uint64_t sbx_report_peak_memory(const sbx_report *report);
/* Bits of enum sbx_limit. */
unsigned sbx_report_limits_hit(const sbx_report *report);
/* The step that the command made in a changes folder, or 0 if it changed nothing there. */
unsigned sbx_report_step(const sbx_report *report);
/* One line on why sbx ended the command or could not run it, or NULL. */
const char *sbx_report_message(const sbx_report *report);
/* Further lines that the user should see, such as hints on a failure. NULL after the last. */
const char *sbx_report_note(const sbx_report *report, size_t index);
/* The whole report, as --report writes it. */
char *sbx_report_to_json(const sbx_report *report);

/* ---- Pools and sessions ---- */

/*
 * Resolves a policy once for many sandboxes: its filter, its variables and its place among the
 * cgroups. On a systemd host this may move the calling process into a scope of its own.
 */
sbx_pool *sbx_pool_new(const sbx_policy *policy, sbx_error **error);
/* Processes and sessions that came from the pool live on. */
void sbx_pool_free(sbx_pool *pool);
/*
 * Starts sandboxes ahead of time until `count` are waiting, and returns how many are. Call it when
 * there is nothing else to do. They use no CPU, each is used once, and one that the host has
 * changed under is thrown away. None is made for published ports, a writable root or the landlock
 * tier. For a cow workspace they are made only on the native tier, and from the next command on:
 * the pool then keeps the changes mounted, and a thread lets go of them when anybody else asks.
 */
int sbx_pool_fill(sbx_pool *pool, size_t count, sbx_error **error);
/*
 * As sbx_spawn, in a sandbox that is waiting if there is one. Like sbx_pool_fill, it reads the
 * host's files and can wait for a cow workspace, so an event loop calls it on another thread.
 */
sbx_process *sbx_pool_spawn(sbx_pool *pool, const sbx_command *command, sbx_error **error);

enum sbx_trait {
    SBX_WRITES_HOST = 1,     /* Commands can change files of the host. */
    SBX_REACHES_NETWORK = 2, /* Commands can connect to something outside. */
    SBX_KEEPS_CHANGES = 4,   /* The workspace is copy-on-write, or the root is writable. */
    SBX_REACHES_CALLER = 8   /* Commands can signal the calling process, and each other. */
};

/* Bits of enum sbx_trait. */
unsigned sbx_pool_traits(const sbx_pool *pool);
/* Whether a mount shows this file of the host to commands. It errs on the side of true. */
bool sbx_pool_shows(const sbx_pool *pool, const char *path);
/* What is readable, writable and reachable, and the limits: a few sentences, or in full. */
char *sbx_pool_describe(const sbx_pool *pool, bool full);
/* How many sandboxes fit, by their memory limits, in the memory that the caller may use. */
size_t sbx_pool_capacity(const sbx_pool *pool);
/*
 * Lets what commands write to package caches last as long as the pool, in memory that all its
 * sandboxes share. Call it before the pool's first sandbox. Returns 1, or 0 if the policy or the
 * runtime has no use for that, as without a network. After -1, each sandbox still has its own.
 */
int sbx_pool_keep_caches(sbx_pool *pool, sbx_error **error);
/*
 * With `listens` false, its published ports refuse every client at once, and another pool may take
 * them. With true it takes them back, which fails if one is in use.
 */
int sbx_pool_set_listening(sbx_pool *pool, bool listens, sbx_error **error);
/* Where a copy-on-write workspace and a writable root keep their changes, or NULL. */
const char *sbx_pool_changes(const sbx_pool *pool);
/* As sbx_changes_undo for that folder, at a cost that does not grow with what is pending. */
char *sbx_pool_undo(sbx_pool *pool, unsigned step, sbx_error **error);

/* A sandbox that keeps its files and processes between commands, under one set of limits. */
sbx_session *sbx_session_open(sbx_pool *pool, sbx_error **error);
/*
 * Starts a command in an open session, and does not block. A timeout or a cancellation ends only
 * that command's processes.
 */
sbx_process *sbx_session_spawn(sbx_session *session, const sbx_command *command, sbx_error **error);
/* False once the sandbox has ended by itself, as after a violation under "on-violation" "error". */
bool sbx_session_alive(const sbx_session *session);
/*
 * Ends everything in the session, and frees it. Its running processes report SBX_CANCELLED. It does
 * not block once sbx_session_step has returned SBX_SESSION_CLOSED.
 */
void sbx_session_close(sbx_session *session);

typedef enum sbx_session_state {
    SBX_SESSION_OPENING,
    SBX_SESSION_OPEN,
    SBX_SESSION_CLOSING,
    SBX_SESSION_CLOSED
} sbx_session_state;

/*
 * For an event loop: none of the next five blocks. Call sbx_session_step after sbx_session_start,
 * after sbx_session_end, and whenever the descriptor is readable, until the session is closed.
 */
sbx_session *sbx_session_start(sbx_pool *pool, sbx_error **error);
/* Becomes readable when sbx_session_step has work to do. Do not read or close it. */
int sbx_session_fd(const sbx_session *session);
/* Does that work. A session that fails to open, or that ends by itself, goes on to be closed. */
sbx_session_state sbx_session_step(sbx_session *session);
/* Begins to end everything in the session, in any state. Keep stepping its processes meanwhile. */
void sbx_session_end(sbx_session *session);
/* Of a closed session: why it did not open, or what went wrong at its end; or else NULL. */
const char *sbx_session_failure(const sbx_session *session);
/* A number that rises, in sbx_session_step, while bytes pass through its published ports. */
uint64_t sbx_session_port_uses(const sbx_session *session);

/* ---- Files ---- */

/*
 * Each of these moves one regular file of any size, and waits until that is done. `fd` is read to
 * its end. A relative path starts in the session's directory. They are file commands, as below.
 */
int sbx_session_read_file(sbx_session *session, const char *path, int fd, sbx_error **error);
int sbx_session_write_file(sbx_session *session, const char *path, int fd, sbx_error **error);

/*
 * A file command is started like any other, and has the same rights, limits and records, but needs
 * no program in the sandbox. If it fails, its exit status is an errno value, and its standard error
 * says why. This one copies the file to standard output.
 */
sbx_command *sbx_command_new_read_file(const char *path);
/*
 * Replaces the file with standard input, once that has ended, and makes missing folders. The file
 * keeps its mode, its owner and its links, or a note says which it has lost.
 */
sbx_command *sbx_command_new_write_file(const char *path);
/* Replaces a text that stands exactly once in a file of at most 64 MiB. Do not set its input. */
sbx_command *sbx_command_new_edit_file(const char *path, const char *old_text,
                                       const char *new_text);
/*
 * Writes a line "TYPE FIRST COUNT TOTAL whole|cut", and then a part of a file of at most 64 MiB:
 *
 *   text/plain                COUNT of its TOTAL lines, in at most `size_max` bytes. "cut" means
 *                             that the first of them alone is longer.
 *   image/png and the like    All of it, if that is at most 5 MiB.
 *   application/octet-stream  COUNT of its TOTAL bytes, whose base64 fits in `size_max`.
 *
 * `first` counts from 1. A `count` of 0 is no limit.
 */
sbx_command *sbx_command_new_view_file(const char *path, uint64_t first, uint64_t count,
                                       size_t size_max);

/* ---- Output that was cut ---- */

/*
 * A store of at most `size` bytes and 32 outputs, in files without a name in $TMPDIR or /var/tmp.
 * One output may take half, and the oldest make room. Threads may share it. NULL if memory ran out.
 */
sbx_outputs *sbx_outputs_new(uint64_t size);
/* Its files are gone once no command or process uses it either. */
void sbx_outputs_free(sbx_outputs *outputs);
/* If sbx_command_capture must cut standard output, the store gets all of it. */
void sbx_command_keep_output(sbx_command *command, sbx_outputs *outputs);
/* The id under which the standard output that was taken last is kept, or 0. */
uint64_t sbx_process_output_id(const sbx_process *process);

typedef struct sbx_output_page {
    uint64_t count; /* The lines on this page. */
    uint64_t next;  /* The line at which the next page starts, or 0 if there is none. */
    uint64_t lines; /* All that are kept. */
    bool is_whole;  /* Otherwise the output went on, past the bound or a full disk. */
} sbx_output_page;

/*
 * At most `count` lines (0 is no limit) from line `first` on, in about `size_max` bytes. With
 * `search`, only those that hold that text, each after its number and a colon. A line of more than
 * 4 KiB counts as several. It reads the whole output, so an event loop calls it on another thread.
 */
char *sbx_outputs_read(sbx_outputs *outputs, uint64_t id, const char *search, uint64_t first,
                       uint64_t count, size_t size_max, sbx_output_page *page, sbx_error **error);

/* ---- Live sandboxes: holding one ---- */

/*
 * Starts a sandbox that the user's other programs can reach by its name. That is the policy's
 * "name", or one that is made up. A name that is taken gets a number, except with "detach", where
 * it is an error with the code EEXIST. Detaching itself is left to the caller.
 *
 * It returns once `command` has started or failed. *process is then as from sbx_spawn, and the
 * sandbox ends with it. With no command, and no `process`, the sandbox lasts until it is closed.
 */
sbx_live *sbx_live_start(const sbx_policy *policy, const sbx_command *command,
                         sbx_process **process, sbx_error **error);

enum sbx_serve {
    SBX_SERVE_LASTING =
        1 /* Its commands run long, so each can take a first host, as a session can. */
};

/* The same for a pool, as sbx-mcp has. A command that is attached to it gets a fresh sandbox. */
sbx_live *sbx_live_serve(const sbx_policy *policy, unsigned flags, sbx_error **error);
const char *sbx_live_name(const sbx_live *live);
/* Its pool, which follows the grants. Do not free it. */
sbx_pool *sbx_live_pool(const sbx_live *live);
/*
 * Another pool of a server, for a client that must not meet the others. It follows the grants too,
 * but has its own package caches, its own `changes` folder (NULL lets sbx name one), and the
 * NULL-terminated `ports` in place of the policy's "publish". Do not free it.
 */
sbx_pool *sbx_live_add_pool(sbx_live *live, const char *changes, const char *const ports[],
                            sbx_error **error);
/* As sbx_pool_free, for such a pool. It leaves any other alone. */
void sbx_live_remove_pool(sbx_live *live, sbx_pool *pool);
/* Its policy with the grants so far. It holds until the next step or answer. */
const sbx_policy *sbx_live_policy(const sbx_live *live);
/* Becomes readable when sbx_live_step has work to do. Do not read or close it. */
int sbx_live_fd(const sbx_live *live);
/*
 * Serves the other programs. A grant, or a command for a pool, takes as long as sbx_pool_spawn.
 * Returns false once it has been told to stop, or a sandbox with no command has ended.
 */
bool sbx_live_step(sbx_live *live);
/*
 * With "ask": the number of the oldest open question above `after`, or 0. With a `process`, only
 * its questions count. *text, which holds until the next step or answer, is for the person.
 */
uint64_t sbx_live_question(const sbx_live *live, uint64_t after, const sbx_process *process,
                           const char **text);
/* Gives the person's answer. One that comes too late does nothing. */
int sbx_live_answer(sbx_live *live, uint64_t question, bool allow, sbx_error **error);
/*
 * Ends the attached commands and a sandbox with no command, and frees the name. After sbx_stop,
 * those commands have had SIGTERM, and this waits for them until ten seconds have passed.
 */
void sbx_live_close(sbx_live *live);

/* ---- Live sandboxes: reaching one by its name ---- */

enum sbx_list {
    SBX_LIST_JSON = 1 /* For a program, with the open questions. */
};

/* A table of the user's live sandboxes. */
char *sbx_live_list(unsigned flags, sbx_error **error);

enum sbx_attach {
    SBX_ATTACH_TERMINAL = 1 /* The command gets a private terminal. */
};

/* As sbx_spawn, in that sandbox. Violations are only in the report. ESRCH: there is no such name.
 */
sbx_process *sbx_attach(const char *name, const sbx_command *command, unsigned flags,
                        sbx_error **error);
/* Tells it to stop, and waits until it is gone. */
int sbx_stop(const char *name, sbx_error **error);

enum sbx_allow {
    SBX_ALLOW_SAVE = 1 /* Also write the options to its policy file. */
};

/*
 * Widens it by the options that are set in `granted`. Returns what to tell the user, which names
 * what a running sandbox cannot take. Open questions about those hosts are answered with yes.
 */
char *sbx_allow(const char *name, const sbx_policy *granted, unsigned flags, sbx_error **error);
/* Answers no to the questions about HOST or HOST:PORT, now and until it is allowed. */
int sbx_deny(const char *name, const char *host, sbx_error **error);

/* ---- Pending changes ---- */

/*
 * `folder` is the changes folder of a copy-on-write workspace. Or it is a writable workspace, whose
 * pending changes are those to its protected files. The patch of those includes the files in
 * ".git", which `git apply` refuses, and `confirm` is asked once for a protected folder.
 * All of these also work while sandboxes use the folder.
 */

/* One line for each change in `folder`, then their count. */
char *sbx_changes_summary(const char *folder, sbx_error **error);
/*
 * Writes the changes to `fd` as a patch that `git apply` takes. Returns how many it had to leave
 * out, such as a file of 1 GiB or more; a line that starts with "#" names each.
 */
int sbx_changes_write_patch(const char *folder, int fd, sbx_error **error);
/*
 * Writes the changes to `fd` for a person to read. It shows all that sbx_changes_apply would do,
 * with an escape for each byte that a terminal would act on or hide, so it is no patch. Of a ".git"
 * or a folder that git ignores, it shows what is protected or in conflict, and counts the rest.
 */
int sbx_changes_write_review(const char *folder, int fd, sbx_error **error);

/*
 * Asked before a protected file is touched. `path` is relative to the workspace, and quoted as git
 * would if it holds a quote, a backslash or a control. A command chose it, so show it in quotes.
 */
typedef bool sbx_confirm(const char *path, void *context);

/* Receives a line of progress. */
typedef void sbx_progress(const char *line, void *context);

enum sbx_apply {
    SBX_APPLY_FORCE = 1 /* Also overwrite what changed on the host meanwhile, except commits. */
};

/*
 * Brings the changes into the workspace, and returns how many there were. Nothing is touched if
 * there is a conflict, or a protected file is not confirmed (`confirm` may be NULL). If it is cut
 * short, call it again. If a path must be left out, it applies the rest, keeps the command's files
 * in `folder`, and fails with EOPNOTSUPP.
 */
int sbx_changes_apply(const char *folder, unsigned flags, sbx_confirm *confirm, void *context,
                      sbx_error **error);
/*
 * The same. If a git branch has moved on both sides, the command's commits get a branch of their
 * own, and `note` (which may be NULL) receives a line that names it. The summary has those lines
 * too.
 */
int sbx_changes_apply_with_notes(const char *folder, unsigned flags, sbx_confirm *confirm,
                                 sbx_progress *note, void *context, sbx_error **error);
/* While a sandbox uses the folder, this is a step. Otherwise it drops the steps too. */
int sbx_changes_discard(const char *folder, sbx_error **error);

/*
 * The same for some paths, each with all that lies below it. `paths` ends with NULL. Each is
 * relative to the workspace, or leads into it. NULL, or an empty list, stands for everything. To
 * apply or discard a path at which nothing is pending is ENOENT. Discarding paths is a step.
 */
char *sbx_changes_summary_of_paths(const char *folder, const char *const paths[],
                                   sbx_error **error);
int sbx_changes_write_patch_of_paths(const char *folder, const char *const paths[], int fd,
                                     sbx_error **error);
int sbx_changes_write_review_of_paths(const char *folder, const char *const paths[], int fd,
                                      sbx_error **error);
int sbx_changes_apply_paths(const char *folder, const char *const paths[], unsigned flags,
                            sbx_confirm *confirm, sbx_progress *note, void *context,
                            sbx_error **error);
int sbx_changes_discard_paths(const char *folder, const char *const paths[], sbx_error **error);

/* Asked whether what has just been shown is to be applied. */
typedef bool sbx_approve(void *context);

/*
 * Writes the review to `fd`, asks, and applies exactly what it has shown. What commands change
 * meanwhile stays pending. A no is ECANCELED. After an undo or a discard meanwhile, or more work in
 * a repository that it has shown, it applies nothing and fails with EAGAIN.
 */
int sbx_changes_review_and_apply(const char *folder, const char *const paths[], unsigned flags,
                                 int fd, sbx_approve *approve, sbx_confirm *confirm,
                                 sbx_progress *note, void *context, sbx_error **error);

/* A table of the steps in a changes folder: each command that has changed something there. */
char *sbx_changes_log(const char *folder, sbx_error **error);
/*
 * Goes back to before `step`, or with 0 before the last, and returns what to tell the user. That is
 * a step itself. It never changes the host, so what has been applied stays.
 */
char *sbx_changes_undo(const char *folder, unsigned step, sbx_error **error);
/* Makes a second changes folder, with the same changes and steps. */
int sbx_changes_fork(const char *folder, const char *new_folder, sbx_error **error);

/* ---- Images ---- */

/* Stores an OCI layout, a `docker save` archive or a root tarball as `name`. Needs libarchive. */
int sbx_image_import(const char *source, const char *name, sbx_progress *progress, void *context,
                     sbx_error **error);
/* Fetches `reference` with skopeo and stores it under that name. */
int sbx_image_pull(const char *reference, sbx_progress *progress, void *context, sbx_error **error);
/* Stores the writable root of a changes folder, with its changes, as the image `name`. */
int sbx_image_commit(const char *folder, const char *name, sbx_error **error);
/* A table of the stored images. */
char *sbx_image_list(sbx_error **error);
int sbx_image_remove(const char *name, sbx_error **error);

/* ---- Virtual machines ---- */

/*
 * Builds and caches what the "qemu" and "firecracker" runtimes boot: a kernel from the
 * distribution's packages, and a root. That is the stored `image` or, with NULL, a small set of
 * packages and the NULL-terminated `packages`, which may be NULL too. It needs apt.
 */
int sbx_vm_prepare(const char *image, const char *const packages[], sbx_progress *progress,
                   void *context, sbx_error **error);

/* ---- This machine ---- */

enum sbx_doctor {
    SBX_DOCTOR_JSON = 1 /* For a program, not a person. */
};
/*
 * Tries each wall of each tier in a real sandbox, and returns what holds, with the fix for what
 * does not. *usable, unless it is NULL, says whether the default sandbox works.
 */
char *sbx_doctor(unsigned flags, bool *usable);

/* ---- MCP hosts ---- */

enum sbx_setup {
    SBX_SETUP_PROJECT = 1, /* The current directory's configuration, not the user's. */
    SBX_SETUP_PRINT = 2,   /* Change nothing; return the entry that would be written. */
    SBX_SETUP_CHECK = 4,   /* First start the entry as the host would, and refuse it if it fails. */
    SBX_SETUP_REMOVE =
        8, /* Take out sbx-mcp's entry and sbx-sh; with SBX_SETUP_SHELL, just that. */
    SBX_SETUP_UNWRAP = 16, /* Make the server that `wrap` names run without sbx-mcp again. */
    SBX_SETUP_SHELL = 32   /* Also route the host's own shell tool through sbx-sh. */
};

/*
 * Registers the sbx-mcp at `server`, with the NULL-terminated option `words`, in the configuration
 * of `host` ("claude-desktop", "claude-code", "cursor", "codex", "gemini", "opencode" or "vscode").
 * With `wrap`, confines the registered server of that name instead. Returns what to tell the user.
 */
char *sbx_setup_host(const char *host, const char *server, const char *const words[],
                     const char *wrap, unsigned flags, sbx_error **error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
