/* The report file and the audit log. */
#include "report/records.h"

#include "base/file.h"
#include "base/path.h"

#include <linux/openat2.h>
#include <signal.h>
#include <sys/file.h>
#include <time.h>

/* A shorter value is too likely to occur by chance. */
enum { AUDIT_VERSION = 1, SECRET_LENGTH_MIN = 6 };

/* An earlier command may have left a link where it could write. None is followed from there on. */
static int open_record(const struct settings *settings, const char *path, int flags)
{
    cleanup_arena struct arena arena = {0};
    strings writable = {0};
    const char *folders[] = {settings->workspace, settings->home};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (folders[i])
            strings_add(&arena, &writable, path_real_so_far(&arena, folders[i]));
    each (volume, settings->volumes)
        strings_add(&arena, &writable, path_real_so_far(&arena, volume->source));

    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        const char *reached = path_real(
            &arena, slash == path ? "/" : arena_slice(&arena, path, (size_t)(slash - path)));
        each (folder, writable)
            if (reached && path_within(reached, *folder) && !equal(*folder, "/")) {
                struct open_how how = {.flags = (unsigned)(flags | O_NONBLOCK),
                                       .mode = 0600,
                                       .resolve = RESOLVE_NO_SYMLINKS};
                return (int)syscall(SYS_openat2, AT_FDCWD, path_join(&arena, reached, slash), &how,
                                    sizeof how);
            }
    }
    /* Opening one of our own streams again would empty the file behind it. */
    int stream = index_of(WORDS("", "/dev/stdout", "/dev/stderr"), path);
    if (stream > 0)
        return fd_duplicate(stream);
    return arena.failed ? (errno = ENOMEM, -1) : open(path, flags, flags & O_APPEND ? 0600 : 0666);
}

int records_open(struct records *records, const sbx_policy *policy, const struct settings *settings,
                 sbx_error **err)
{
    if (settings->audit_log) {
        cleanup_json json_object *audited = policy_as_json(policy, false);
        records->audited_policy = json_print(audited, false);
    }
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    if (settings->report &&
        (records->report_file = open_record(settings, settings->report, flags | O_TRUNC)) < 0) {
        error_set_errno(err, "cannot write %s", settings->report);
        return fail_advice(err, "check --report");
    }
    if (settings->audit_log &&
        (records->audit_file = open_record(settings, settings->audit_log, flags | O_APPEND)) < 0) {
        error_set_errno(err, "cannot write %s", settings->audit_log);
        return fail_advice(err, "check --audit-log");
    }
    return 0;
}

/* A record may go to a pipe, and the library must not die of SIGPIPE nor set a handler for it. */
static int write_line(int fd, json_object *value)
{
    cleanup_buf struct buf line = {0};
    cleanup_free char *text = json_print(value, false);
    sigset_t broken, before;
    buf_printf(&line, "%s\n", text ? text : "");
    if (!text || line.failed)
        return errno = ENOMEM, -1;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    int result = fd_write_all(fd, line.data, line.length), code = errno;
    if (result < 0 && code == EPIPE)
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return errno = code, result;
}

static json_object *redacted(json_object *value, const strings *variables)
{
    cleanup_buf struct buf text = {0};
    for (const char *at = json_text(value); *at;) {
        size_t skip = 0;
        each (variable, *variables) {
            const char *secret = *variable + strcspn(*variable, "=");
            if (*secret && strlen(++secret) >= SECRET_LENGTH_MIN && after(at, secret))
                skip = larger(skip, strlen(secret));
        }
        buf_add(&text, skip ? "[redacted]" : at, skip ? strlen("[redacted]") : 1);
        at += skip ? skip : 1;
    }
    return json_new_text(buf_text(&text));
}

/* A value that was passed in may also turn up in the command, a message or a looked-up name. */
static void redact(json_object *container, const strings *variables)
{
    each_json (item, container)
        if (json_text(item))
            json_object_array_put_idx(container, item_at, redacted(item, variables));
        else
            redact(item, variables);
    if (!json_object_is_type(container, json_type_object))
        return;
    json_object_object_foreach (container, key, member)
        if (!json_text(member))
            redact(member, variables);
        else if (index_of(WORDS("message", "destination_host", "remediation", "host"), key) >= 0)
            json_put(container, key, redacted(member, variables));
}

static json_object *traffic_as_json(const traffic_list *traffic)
{
    json_object *list = json_object_new_array();
    each (entry, *traffic) {
        json_object *item = json_put(list, NULL, json_object_new_object());
        json_put(item, "host", json_new_text(entry->host));
        json_put(item, "port", json_object_new_int(entry->port));
        json_put(item, "count", json_object_new_uint64(entry->connections));
        json_put(item, "bytes_sent", json_object_new_uint64(entry->sent));
        json_put(item, "bytes_received", json_object_new_uint64(entry->received));
    }
    return list;
}

static int write_audit(struct records *records, const struct basis *basis,
                       const struct audited *command, const sbx_report *report)
{
    cleanup_json json_object *line = json_object_new_object();
    char moment[32];
    struct tm parts;
    time_t now = time(NULL);
    strftime(moment, sizeof moment, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    json_put(line, "version", json_object_new_int(AUDIT_VERSION));
    json_put(line, "time", json_new_text(moment));
    json_put(line, "name", json_new_text(basis->settings.name));
    json_object *parts_to_redact[] = {
        json_put(line, "command", json_new_strings(&command->argv)),
        json_put(line, "report", report_as_json(report)),
        json_put(line, "connections", traffic_as_json(&report->result.traffic))};
    json_put(line, "policy",
             records->audited_policy ? json_tokener_parse(records->audited_policy) : NULL);
    for (size_t i = 0; i < COUNT(parts_to_redact); i++) {
        redact(parts_to_redact[i], &basis->variables);
        redact(parts_to_redact[i], &command->variables);
    }

    /* The lock keeps a line whole where one write does not, and lets a failed one be taken back. */
    (void)flock(records->audit_file, LOCK_EX);
    off_t end = lseek(records->audit_file, 0, SEEK_END);
    int result = write_line(records->audit_file, line), code = errno;
    if (result < 0 && end >= 0 && ftruncate(records->audit_file, end) < 0)
        result = -1;
    (void)flock(records->audit_file, LOCK_UN);
    return errno = code, result;
}

/* Under a pool, the file holds the report of the command that ended last. */
static int write_report(struct records *records, const struct basis *basis,
                        const sbx_report *report)
{
    cleanup_json json_object *root = report_as_json(report);
    if (!after(basis->settings.report, "/dev/std") &&
        lseek(records->report_file, 0, SEEK_SET) == 0 && ftruncate(records->report_file, 0) < 0 &&
        errno != EINVAL)
        return -1;
    return write_line(records->report_file, root);
}

static void note_failure(sbx_report *report, const char *path)
{
    cleanup_error sbx_error *error = NULL;
    error_set_errno(&error, "cannot write %s", path);
    strings_add(&report->arena, &report->result.notes, error_message(error));
}

void records_write(struct records *records, const struct basis *basis,
                   const struct audited *command, sbx_report *report)
{
    pthread_mutex_lock(&records->lock);
    if (records->audit_file >= 0 && write_audit(records, basis, command, report) < 0)
        note_failure(report, basis->settings.audit_log);
    if (records->report_file >= 0 && write_report(records, basis, report) < 0)
        note_failure(report, basis->settings.report);
    pthread_mutex_unlock(&records->lock);
}

bool records_wanted(const struct records *records)
{
    return records->report_file >= 0 || records->audit_file >= 0;
}

void records_close(struct records *records)
{
    fd_close(&records->report_file);
    fd_close(&records->audit_file);
    free(records->audited_policy);
}
