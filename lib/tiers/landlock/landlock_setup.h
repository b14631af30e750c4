/* The set-up of the landlock tier's init. */
#pragma once

#include "init/init.h"

setup_function setup_shared_host;
