/* Unguessable names. */
#pragma once

#include <stddef.h>

/* Fills `text` with size - 1 random hexadecimal digits and a NUL. At most 256 bytes. */
int random_token(char *text, size_t size);
