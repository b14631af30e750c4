/* Fills tables of functions with dlopen. A library stays loaded, since it may have exit handlers.
 */
#include "common/base/dynamic.h"

#include <dlfcn.h>

int dynamic_load(const char *library, const char *const *names, void *table, sbx_error **err)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return fail(err, ENOENT, "cannot load %s", library);
    for (size_t i = 0; names[i]; i++) {
        void *function = dlsym(handle, names[i]);
        if (!function)
            return fail(err, ENOENT, "%s lacks %s", library, names[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return 0;
}
