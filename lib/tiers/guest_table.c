/* The table of guest kernels, for the guest server. */
#include "tiers/guest/guest_kernel.h"
#include "tiers/tier_names.h"

#define DECLARE(name) extern const struct guest_kernel name##_guest;
#define ROW(name) &name##_guest,

EACH_GUEST(DECLARE)

const struct guest_kernel *guest_kernel_find(const char *argument)
{
    static const struct guest_kernel *const table[] = {EACH_GUEST(ROW)};
    for (size_t i = 0; i < COUNT(table); i++)
        if (equal(table[i]->argument, argument))
            return table[i];
    return NULL;
}
