/* For a build without GnuTLS or http-parser. The caller refuses the options that would lead here.
 */
#include "relay/interceptor.h"

int interceptor_load_libraries(void)
{
    return fail_with(ENOTSUP);
}

int interceptor_start(struct relay *relay, int trust_file)
{
    (void)relay;
    (void)trust_file;
    return fail_with(ENOTSUP);
}

void interceptor_pump(struct relay *relay, struct connection *connection)
{
    (void)relay;
    (void)connection;
    abort();
}

void interceptor_release(struct connection *connection)
{
    (void)connection;
}
