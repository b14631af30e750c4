/* Reads runsc's log, in the bridge. A command chooses some of its bytes. */
#include "tiers/gvisor/gvisor_log.h"

static const char *entered_call(const char *line)
{
    if (strstr(line, " E connect("))
        return "connect";
    if (strstr(line, " E sendto("))
        return "sendto";
    return NULL;
}

/*
 * Such a line ends like this:
 *   python3 E connect(0x3 socket:[2], 0x7f12 {Family: AF_INET, Addr: 198.51.100.7, Port: 80}, 0x10)
 */
bool gvisor_parse_connection(const char *line, struct violation *violation,
                             char ip[INET6_ADDRSTRLEN])
{
    struct address address;
    char text[INET6_ADDRSTRLEN];
    char digits[6];
    const char *call = entered_call(line);
    if (!call)
        return false;
    const char *fields = strstr(line, "{Family: AF_INET");
    if (!fields)
        return false;
    if (sscanf(fields, "{Family: %*[A-Z_6], Addr: %45[0-9a-f.:], Port: %5[0-9]}", text, digits) !=
        2)
        return false;
    if (!address_parse(text, &address))
        return false;
    if (address_is_local(&address))
        return false;
    *violation = (struct violation){.syscall = call,
                                    .ip = address_format(&address, ip),
                                    .port = (uint16_t)strtoul(digits, NULL, 10)};
    return true;
}

/* Those lines start with I, D or W, then the month and the day. */
bool gvisor_is_routine(const char *line)
{
    if (strspn(line, "IDW") == 0)
        return false;
    return strspn(line + 1, "0123456789") == 4;
}
