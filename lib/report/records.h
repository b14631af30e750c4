/* The report file and the audit log of a pool. */
#pragma once

#include "plan/basis.h"
#include "report/report.h"

#include <pthread.h>

struct records {
    pthread_mutex_t lock;
    int report_file, audit_file;
    char *audited_policy;
};

#define RECORDS_NONE                                                                               \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .report_file = -1, .audit_file = -1                     \
    }

/* A command as the audit log names it, and the variables whose values must not appear there. */
struct audited {
    strings argv, variables;
};

int records_open(struct records *records, const sbx_policy *policy, const struct settings *settings,
                 sbx_error **err);
/* Whether there is anything to write. */
bool records_wanted(const struct records *records);
/* Writes --report and --audit-log. It may wait for a disk or a pipe. Any thread may call it. */
void records_write(struct records *records, const struct basis *basis,
                   const struct audited *command, sbx_report *report);
void records_close(struct records *records);
