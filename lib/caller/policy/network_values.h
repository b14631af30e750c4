/* The options that allow hosts and requests. */
#pragma once

#include "caller/policy/options.h"

option_parser value_allow_host, value_allow_http, value_allow_push, value_secret;

/* Where the path starts in a value of --secret, or NULL. It runs to the next comma. */
const char *secret_file_start(const char *value);
/* Refuses a rule on requests that a plain --allow-host would make pointless. */
int check_request_rules(const struct settings *settings, sbx_error **err);
