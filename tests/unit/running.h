/* What the tests of commands, processes, pools, sessions and changes share. */
#pragma once

#include "unit.h"

#include <sandbox/sandbox.h>

static inline void command_cleanup(sbx_command **command)
{
    sbx_command_free(*command);
}

static inline void process_cleanup(sbx_process **process)
{
    sbx_process_free(*process);
}

static inline void pool_cleanup(sbx_pool **pool)
{
    sbx_pool_free(*pool);
}

static inline void session_cleanup(sbx_session **session)
{
    sbx_session_close(*session);
}

static inline void error_cleanup(sbx_error **error)
{
    sbx_error_free(*error);
}

#define scoped_command __attribute__((cleanup(command_cleanup))) sbx_command *
#define scoped_process __attribute__((cleanup(process_cleanup))) sbx_process *
#define scoped_pool __attribute__((cleanup(pool_cleanup))) sbx_pool *
#define scoped_session __attribute__((cleanup(session_cleanup))) sbx_session *
#define scoped_error __attribute__((cleanup(error_cleanup))) sbx_error *

#define expect_contains(text, part)                                                                \
    expect((text) && strstr(text, part), "%s", text_or(text, "(null)"))

#define expect_error(error, code, part)                                                            \
    do {                                                                                           \
        expect_contains(sbx_error_message(error), part);                                           \
        ck_assert_int_eq(sbx_error_code(error), code);                                             \
    } while (0)

/* Moves the test into a new folder, which is removed when the test has passed. */
void enter_scratch_folder(void);
void put_file(const char *path, const char *text);
/* The start of a file, or NULL if it is missing. The next call overwrites it. */
const char *file_text(const char *path);

/* `options` holds names and values in turn, and may be NULL. */
sbx_pool *pool_with(const char *const options[]);
/* A script for /bin/sh whose output is captured. */
sbx_command *captured_script(const char *script);
/* Starts a command in a fresh sandbox with these options. */
sbx_process *spawn_with(const char *const options[], const sbx_command *command);
/* Runs a captured script to its end. */
sbx_process *run_with(const char *const options[], const char *script);

/* Waits until the process has work, and does it. The command must not end by that. */
void step_running(sbx_process *process);
/* Waits for the end, and checks the exit status and the standard output. */
void expect_ending(sbx_process *process, int status, const char *output);
/* Whether one of the report's notes contains `part`. */
bool has_note(const sbx_report *report, const char *part);
