/* The public functions that belong to no handle: the version, and errors. */
#include "common/base/error.h"
#include "config.h"

#include <sandbox/sandbox.h>

const char *sbx_version(void)
{
    return SBX_BUILD_VERSION;
}

const char *sbx_error_message(const sbx_error *error)
{
    return error_message(error);
}

int sbx_error_code(const sbx_error *error)
{
    return error_code(error);
}

void sbx_error_free(sbx_error *error)
{
    error_clear(&error);
}
