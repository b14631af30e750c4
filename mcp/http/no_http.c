/* Stands in for the HTTP transport in a build without libmicrohttpd. */
#include "../http.h"

int http_serve(struct mcp_server *server)
{
    (void)server;
    fputs("sbx-mcp: this build has no --http (build it with libmicrohttpd and -Dhttp=enabled)\n",
          stderr);
    return SBX_STATUS_FAILED;
}
