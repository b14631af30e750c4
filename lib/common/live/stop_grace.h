/* As in Docker, a command that is told to stop gets SIGTERM, and then this long. */
#pragma once

#include "common/base/clock.h"

#define LIVE_STOP_GRACE (10 * SECOND)
