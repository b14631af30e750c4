/* The parser of each option's value. An error says what was expected, but not for which option. */
#pragma once

#include "caller/policy/options.h"

#define PARSER(name)                                                                               \
    int name(__attribute__((unused)) struct settings *settings,                                    \
             __attribute__((unused)) const struct option *option, const char *value,               \
             __attribute__((unused)) sbx_error **err)

option_parser value_text, value_list, value_switch, value_always, value_duration, value_preset,
    value_runtime, value_memory, value_cpus, value_pids, value_ulimit, value_require,
    value_workspace, value_volume, value_tmpfs, value_env, value_user, value_hostname,
    value_keep_fd, value_network, value_publish, value_security, value_on_violation,
    value_protected, value_device, value_disk_limit;

/* Where the source ends in a value of --volume, or NULL if no absolute path follows it. */
const char *volume_source_end(const char *value);
/* The mode that ends a value of --workspace, and where its path ends. */
enum workspace_mode workspace_mode_of(const char *value, size_t *path_length);
