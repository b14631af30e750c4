/* Unguessable names from the kernel's generator. */
#include "common/base/random.h"

#include <sys/random.h>
#include <unistd.h>

int random_token(char *text, size_t size)
{
    if (getrandom(text, size, 0) != (ssize_t)size)
        return -1;
    for (size_t i = 0; i < size; i++)
        text[i] = "0123456789abcdef"[text[i] & 15];
    text[size - 1] = '\0';
    return 0;
}
