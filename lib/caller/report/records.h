/* The report file and the audit log of a pool. */
#pragma once

#include "caller/report/audit.h"
#include "caller/report/record_file.h"

#include <pthread.h>

struct records {
    bool has_report, has_audit;
    pthread_mutex_t lock; /* For the two files. */
    struct record_file report, audit;
    json_object *audited_policy;
};

/* clang-format off */
#define RECORDS_NONE {.lock = PTHREAD_MUTEX_INITIALIZER, .report.fd = -1, .audit.fd = -1}
/* clang-format on */

/* Keeps pointers into `settings`. */
int records_open(struct records *records, const sbx_policy *policy, const struct settings *settings,
                 sbx_error **err);
/* Whether there is anything to write. */
bool records_wanted(const struct records *records);
/*
 * Writes --report and --audit-log. If one cannot be written, `report` becomes a failure, and the
 * other record says so. The call may wait for a disk, and a few seconds for a pipe. Any thread may
 * call it.
 */
void records_write(struct records *records, const struct resolved_policy *resolved,
                   const struct audited *command, sbx_report *report);
/* Adds the line of a grant to the audit log. Later lines show the `widened` policy. */
int records_write_grant(struct records *records, json_object *line, const sbx_policy *widened,
                        sbx_error **err);
void records_close(struct records *records);
