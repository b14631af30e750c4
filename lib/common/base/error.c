/* Builds and frees error values. */
#include "common/base/error.h"

#include <ctype.h>
#include <stdarg.h>

enum { MESSAGE_MAX = 2048 };

struct sbx_error {
    int code;
    char message[MESSAGE_MAX];
};

/* Stands in when there is no memory for the real error. */
static const struct sbx_error no_memory = {ENOMEM, "out of memory"};

/* Declares `text`, and formats the function's variable arguments into it. */
#define FORMAT_INTO(text, format)                                                                  \
    char text[MESSAGE_MAX];                                                                        \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(text, sizeof(text), format, arguments);                                              \
    va_end(arguments)

static sbx_error *error_new(int code, const char *message)
{
    sbx_error *error = malloc(sizeof *error);
    if (!error)
        return (sbx_error *)&no_memory;
    error->code = code;
    strcpy(error->message, message);
    return error;
}

void error_set(sbx_error **err, int code, const char *format, ...)
{
    if (err) {
        /* The arguments may point into the old error, so the text is made before that is freed. */
        FORMAT_INTO(text, format);
        error_clear(err);
        *err = error_new(code, text);
    }
    errno = code;
}

void error_set_errno(sbx_error **err, const char *format, ...)
{
    int code = errno;
    char spare[128];
    const char *reason = strerror_r(code, spare, sizeof spare);
    FORMAT_INTO(text, format);
    error_set(err, code, "%s: %c%s", text, tolower((unsigned char)reason[0]), reason + 1);
}

void error_advise(sbx_error **err, const char *format, ...)
{
    if (!err || !*err)
        return;
    FORMAT_INTO(text, format);
    error_set(err, (*err)->code, "%s (%s)", (*err)->message, text);
}

void error_prefix(sbx_error **err, const char *format, ...)
{
    if (!err || !*err)
        return;
    FORMAT_INTO(text, format);
    error_set(err, (*err)->code, "%s: %s", text, (*err)->message);
}

const char *error_message(const sbx_error *error)
{
    if (!error)
        return "";
    return error->message;
}

int error_code(const sbx_error *error)
{
    if (!error)
        return 0;
    return error->code;
}

void error_clear(sbx_error **err)
{
    if (*err != &no_memory)
        free(*err);
    *err = NULL;
}
