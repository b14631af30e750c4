/* For the links that check the folders' boundaries: the one table that shared code may name. */
#include <stddef.h>

const void *const tier_table[] = {NULL};
