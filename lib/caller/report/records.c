/* Writes a run's two records in an order that lets each tell of the other's failure. */
#include "caller/report/records.h"

#include "caller/report/record_write.h"
#include "common/base/quote.h"

/* One of a run's records. */
struct record {
    struct record_file *file;
    bool is_audit;
    bool pending;    /* It is wanted, and has not failed. */
    struct buf line; /* Empty until it is made, and again when the report changes. */
};

struct record_writer {
    const struct records *records;
    const struct resolved_policy *resolved;
    const struct audited *command;
    sbx_report *report;
    struct record report_record, audit_record;
};

static int open_report(struct records *records, const struct settings *settings, sbx_error **err)
{
    if (!settings->report)
        return 0;
    if (record_file_open(&records->report, settings, settings->report, RECORD_LATEST, err) < 0)
        return fail_advice(err, "check --report");
    records->has_report = true;
    return 0;
}

static int open_audit(struct records *records, const sbx_policy *policy,
                      const struct settings *settings, sbx_error **err)
{
    if (!settings->audit_log)
        return 0;
    errno = 0;
    sticky_error_reset();
    records->audited_policy = policy_as_json(policy, false);
    if (sticky_error_check("make a record", err) < 0)
        return -1;
    if (record_file_open(&records->audit, settings, settings->audit_log, RECORD_LOG, err) < 0)
        return fail_advice(err, "check --audit-log");
    records->has_audit = true;
    return 0;
}

int records_open(struct records *records, const sbx_policy *policy, const struct settings *settings,
                 sbx_error **err)
{
    if (open_report(records, settings, err) == 0)
        return open_audit(records, policy, settings, err);
    /* The log still gets a line for the run that was refused. */
    (void)open_audit(records, policy, settings, NULL);
    return -1;
}

static void fail_run(struct record_writer *writer, const char *message)
{
    sbx_report *report = writer->report;
    result_fail(&report->arena, &report->result, quote_line(&report->arena, message));
    buf_free(&writer->report_record.line);
    buf_free(&writer->audit_record.line);
}

static void give_up(struct record_writer *writer, struct record *record, sbx_error **error)
{
    const char *option = record->is_audit ? "--audit-log" : "--report";
    error_advise(error, "check %s", option);
    record->pending = false;
    fail_run(writer, error_message(*error));
}

static json_object *as_json(const struct record_writer *writer, const struct record *record)
{
    if (!record->is_audit)
        return report_as_json(writer->report);
    return audit_as_json(writer->resolved, writer->records->audited_policy, writer->command,
                         writer->report);
}

/* Returns NULL rather than a record from which json-c, short of memory, has left pieces out. */
static char *as_text(const struct record_writer *writer, const struct record *record)
{
    errno = 0;
    sticky_error_reset();
    cleanup_json json_object *value = as_json(writer, record);
    if (sticky_error_check("make a record", NULL) < 0)
        return NULL;
    return json_print(value, false);
}

static int make_line(const struct record_writer *writer, struct record *record, sbx_error **err)
{
    if (record->line.length)
        return 0;
    cleanup_free char *text = as_text(writer, record);
    if (text) {
        quote_json(&record->line, text);
        buf_puts(&record->line, "\n");
        if (!record->line.failed)
            return 0;
    }
    record_file_clear(record->file);
    return fail(err, ENOMEM, "cannot write %s: out of memory", record->file->path);
}

/* A report that was tampered with is simply written anew, but a log has lost lines. */
static void check_file(struct record_writer *writer, struct record *record)
{
    if (!record->pending)
        return;
    struct arena *arena = &writer->report->arena;
    cleanup_error sbx_error *error = NULL;
    bool tampered = false;
    if (record_file_check(record->file, &tampered, &error) < 0)
        give_up(writer, record, &error);
    if (tampered && record->is_audit)
        fail_run(writer, arena_printf(arena,
                                      "%s was replaced or cut short, so its earlier lines may be "
                                      "lost or forged (keep --audit-log outside the mounts)",
                                      record->file->path));
}

/* Lines that a command adds cannot be told from another server's, so the risk is said aloud. */
static void warn_of_open_log(const struct record_writer *writer)
{
    static const char warning[] = "audit-log: commands can write to it, because this tier protects "
                                  "no file in a mount (keep --audit-log outside the mounts)";
    sbx_report *report = writer->report;
    if (!writer->records->audit.exposed || resolved_tier(writer->resolved)->has_mounts)
        return;
    strings_add(&report->arena, &report->result.degraded, warning);
    strings_add(&report->arena, &report->result.notes, warning);
}

static void reserve(struct record_writer *writer, struct record *record)
{
    if (!record->pending)
        return;
    cleanup_error sbx_error *error = NULL;
    if (make_line(writer, record, &error) < 0) {
        give_up(writer, record, &error);
        return;
    }
    if (record_file_reserve(record->file, record->line.length, &error) < 0)
        give_up(writer, record, &error);
}

/* Returns -1 if the record failed just now. */
static int write_record(struct record_writer *writer, struct record *record)
{
    if (!record->pending)
        return 0;
    cleanup_error sbx_error *error = NULL;
    if (make_line(writer, record, &error) < 0) {
        give_up(writer, record, &error);
        return -1;
    }
    if (record_file_write(record->file, &record->line, &error) < 0) {
        give_up(writer, record, &error);
        return -1;
    }
    return 0;
}

/*
 * If the second record fails, the first is written again, with the new status. That replaces a
 * report file, but a stream then has two lines. So the log goes second, with its space reserved
 * first. Only if both are streams, where nothing can be reserved, does the report go second.
 */
static void write_both(struct record_writer *writer)
{
    struct record *first = &writer->report_record;
    struct record *second = &writer->audit_record;
    if (first->file->kind == RECORD_STREAM && second->file->kind == RECORD_STREAM) {
        first = &writer->audit_record;
        second = &writer->report_record;
    }
    if (first->pending)
        reserve(writer, &writer->audit_record);
    (void)write_record(writer, first);
    if (write_record(writer, second) < 0)
        (void)write_record(writer, first);
}

void records_write(struct records *records, const struct resolved_policy *resolved,
                   const struct audited *command, sbx_report *report)
{
    if (!records_wanted(records))
        return;
    bool has_report = records->has_report && !command->skips_report;
    struct record_writer writer = {
        .records = records,
        .resolved = resolved,
        .command = command,
        .report = report,
        .report_record = {.file = &records->report, .pending = has_report},
        .audit_record = {.file = &records->audit, .is_audit = true, .pending = records->has_audit}};
    warn_of_open_log(&writer);
    pthread_mutex_lock(&records->lock);
    check_file(&writer, &writer.report_record);
    check_file(&writer, &writer.audit_record);
    write_both(&writer);
    pthread_mutex_unlock(&records->lock);
    buf_free(&writer.report_record.line);
    buf_free(&writer.audit_record.line);
}

int records_write_grant(struct records *records, json_object *line, const sbx_policy *widened,
                        sbx_error **err)
{
    cleanup_buf struct buf bytes = {0};
    if (!records->has_audit)
        return 0;
    cleanup_json json_object *policy = policy_as_json(widened, false);
    cleanup_free char *text = json_print(line, false);
    if (sticky_error_check("make a record", err) < 0)
        return -1;
    if (!text || !policy)
        return fail_memory(err);
    quote_json(&bytes, text);
    buf_puts(&bytes, "\n");
    if (bytes.failed)
        return fail_memory(err);

    pthread_mutex_lock(&records->lock);
    int result = record_file_write(&records->audit, &bytes, err);
    if (result == 0) {
        json_object_put(records->audited_policy);
        records->audited_policy = json_object_get(policy);
    }
    json_release(&policy);
    pthread_mutex_unlock(&records->lock);
    if (result < 0)
        return fail_advice(err, "check --audit-log");
    return 0;
}

bool records_wanted(const struct records *records)
{
    return records->has_report || records->has_audit;
}

void records_close(struct records *records)
{
    record_file_close(&records->report);
    record_file_close(&records->audit);
    json_release(&records->audited_policy);
}
