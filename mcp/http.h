/* Streamable HTTP. It shares the loop, and everything above the transport, with stdio. */
#pragma once

#include "server.h"

/* Serves until SIGTERM, then drains. Returns the exit status. */
int http_serve(struct mcp_server *server);
