/* Keeps dlopen out of the static guest server. A guest's keeper protects no files. */
#include "common/base/dynamic.h"

int dynamic_load(const char *library, const char *const *names, void *table, sbx_error **err)
{
    (void)names;
    (void)table;
    return fail(err, ENOTSUP, "a guest cannot load %s", library);
}
