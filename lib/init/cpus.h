/* The CPUs that a sandbox sees. */
#pragma once

#include "init/init.h"

/* Narrows init to as many CPUs as the plan shows. Returns them as sysfs lists them, or NULL. */
const char *choose_cpus(struct inside *inside);
