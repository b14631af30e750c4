/* Loads Nettle. */
#include "common/base/nettle_calls.h"

#include "common/base/sticky_error.h"

#if NETTLE_VERSION_MAJOR < 4
#define LIBRARY "libnettle.so.8"
#define ADVICE "install libnettle8, or your system's package of Nettle 3"
#else
#define LIBRARY "libnettle.so.9"
#define ADVICE "install your system's package of Nettle 4"
#endif

const struct nettle_calls *nettle_calls_load(sbx_error **err)
{
    static const char *const names[] = {NETTLE_FUNCTIONS(DYNAMIC_NAME) NULL};
    /* Each thread has its own table, so none needs a lock. */
    static _Thread_local struct nettle_calls calls;
    static _Thread_local bool is_loaded;
    if (is_loaded)
        return &calls;
    if (dynamic_load(LIBRARY, names, &calls, err) < 0) {
        error_advise(err, ADVICE);
        sticky_error_note_library("cannot load " LIBRARY " (" ADVICE ")");
        errno = ELIBACC;
        return NULL;
    }
    is_loaded = true;
    return &calls;
}
