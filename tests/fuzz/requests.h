/* What must hold for the relay's readers of requests and responses, whatever the bytes. */
#pragma once

#include <stddef.h>

/* It aborts if something does not. */
void fuzz_requests(const char *data, size_t size);
