/* Keeps libc's resolver out of the static guest server. Only the host's relay asks one. */
#include <netdb.h>
#include <resolv.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    (void)name;
    (void)service;
    (void)hints;
    (void)found;
    return EAI_FAIL;
}

void freeaddrinfo(struct addrinfo *found)
{
    (void)found;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libc's header sets the types. */
int res_query(const char *name, int class, int type, unsigned char *reply, int size)
{
    (void)name;
    (void)class;
    (void)type;
    (void)reply;
    (void)size;
    h_errno = NO_RECOVERY;
    return -1;
}
