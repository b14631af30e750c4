/* Failures as values: an errno and a message that says what failed, on what, and what to do. */
#pragma once

#include "common/base/base.h"

typedef struct sbx_error sbx_error;

/* Each of these stores an error in *err (unless err is NULL) and returns -1. */
#define fail(err, code, ...) (error_set(err, code, __VA_ARGS__), -1)
/* As fail, with errno as the code and its description appended. */
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), -1)
/* Appends " (ADVICE)" to the error that is already there. */
#define fail_advice(err, ...) (error_advise(err, __VA_ARGS__), -1)
/* Puts "CONTEXT: " before the error that is already there. */
#define fail_context(err, ...) (error_prefix(err, __VA_ARGS__), -1)
#define fail_memory(err) fail(err, ENOMEM, "out of memory")

void error_set(sbx_error **err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_set_errno(sbx_error **err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_advise(sbx_error **err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_prefix(sbx_error **err, const char *format, ...) PRINTF_LIKE(2, 3);

const char *error_message(const sbx_error *error);
int error_code(const sbx_error *error);
void error_clear(sbx_error **err);

#define cleanup_error __attribute__((cleanup(error_clear)))
