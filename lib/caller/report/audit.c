/* Says what ran, with which variables and how it ended, without the values that may be secrets. */
#include "caller/report/audit.h"

#include "caller/report/redact.h"

#include <fnmatch.h>
#include <time.h>

enum { AUDIT_VERSION = 1 };

struct audited_variable {
    const char *name, *value, *origin;
    bool runs_code;
};

/* A string in the audit line that may hold a variable's value. `place` is its JSON pointer. */
struct audited_text {
    json_object *string;
    const char *place;
};

struct auditor {
    struct arena *arena;
    VEC(struct audited_variable) variables;
    VEC(struct audited_text) texts;
};

/*
 * With these, a shell or the loader runs code that the command line does not show. Their values are
 * logged as a part of the command.
 */
static bool runs_code(const char *name)
{
    static const char *const patterns[] = {
        "BASH_ENV",  "BASH_FUNC_*", "BASHOPTS", "ENV",        "PROMPT_COMMAND", "PS[0124]",
        "PATH",      "SHELLOPTS",   "ZDOTDIR",  "GCONV_PATH", "LD_AUDIT",       "LD_LIBRARY_PATH",
        "LD_PRELOAD"};
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static void add_variables(struct auditor *auditor, const strings *assignments, const char *origin)
{
    each (assignment, *assignments) {
        size_t length = strcspn(*assignment, "=");
        const char *name = arena_slice(auditor->arena, *assignment, length);
        const char *value = *assignment + length;
        if (*value == '=')
            value++;
        *vec_push(auditor->arena, &auditor->variables) =
            (struct audited_variable){name, value, origin, runs_code(name)};
    }
}

static void add_text(struct auditor *auditor, json_object *string, const char *place)
{
    if (json_text(string))
        *vec_push(auditor->arena, &auditor->texts) = (struct audited_text){string, place};
}

/* Adds each item of a list or, with a `key`, that member of each item. */
static void add_texts(struct auditor *auditor, json_object *list, const char *place,
                      const char *key)
{
    for (size_t i = 0; i < json_length(list); i++) {
        json_object *item = json_object_array_get_idx(list, i);
        if (!key)
            add_text(auditor, item, arena_printf(auditor->arena, "%s/%zu", place, i));
        else if (json_member(item, key))
            add_text(auditor, json_member(item, key),
                     arena_printf(auditor->arena, "%s/%zu/%s", place, i, key));
    }
}

/* Words such as an outcome are left out, so that no variable can blank them. */
static void list_texts(struct auditor *auditor, json_object *line)
{
    json_object *report = json_member(line, "report");
    json_object *violations = json_member(report, "violations");
    add_texts(auditor, json_member(line, "command"), "/command", NULL);
    add_text(auditor, json_member(line, "workdir"), "/workdir");
    add_texts(auditor, json_member(line, "variables"), "/variables", "value");
    add_text(auditor, json_member(report, "message"), "/report/message");
    add_texts(auditor, json_member(report, "hints"), "/report/hints", NULL);
    add_texts(auditor, json_member(report, "degraded"), "/report/degraded", NULL);
    add_texts(auditor, violations, "/report/violations", "destination_host");
    add_texts(auditor, violations, "/report/violations", "remediation");
    add_texts(auditor, json_member(line, "connections"), "/connections", "host");
    add_texts(auditor, json_member(line, "requests"), "/requests", "host");
    add_texts(auditor, json_member(line, "requests"), "/requests", "path");
}

static json_object *variables_as_json(const struct auditor *auditor)
{
    json_object *list = json_object_new_array();
    each (variable, auditor->variables) {
        json_object *item = json_put(list, NULL, json_object_new_object());
        json_put(item, "name", json_new_text(variable->name));
        json_put(item, "from", json_new_text(variable->origin));
        if (variable->runs_code)
            json_put(item, "value", json_new_text(variable->value));
    }
    return list;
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

static json_object *requests_as_json(struct arena *arena, const request_list *requests)
{
    json_object *list = json_object_new_array();
    each (request, *requests) {
        json_object *item = json_put(list, NULL, json_object_new_object());
        strings secrets = {0};
        if (*request->secrets)
            secrets = strings_split(arena, request->secrets, ',');
        json_put(item, "host", json_new_text(request->host));
        json_put(item, "port", json_object_new_int(request->port));
        json_put(item, "method", json_new_text(request->method));
        json_put(item, "path", json_new_text(request->path));
        json_put(item, "status", json_object_new_int((int)request->status));
        json_put(item, "refused", json_object_new_boolean(request->was_refused));
        json_put(item, "secrets", json_new_strings(&secrets));
    }
    return list;
}

static int redact_text(struct redactor *redactor, const struct audited_text *text)
{
    cleanup_buf struct buf redacted = {0};
    redactor_apply(redactor, text->place, json_text(text->string), &redacted);
    if (redacted.failed)
        return -1;
    if (equal(buf_text(&redacted), json_text(text->string)))
        return 0;
    if (!json_object_set_string(text->string, buf_text(&redacted)))
        return -1;
    return 0;
}

static int add_redaction(json_object *list, const struct redactor *redactor, size_t number,
                         const struct audited_variable *variable)
{
    json_object *item = json_put(list, NULL, json_object_new_object());
    json_put(item, "variable", json_new_text(variable->name));
    json_put(item, "from", json_new_text(variable->origin));
    json_object *at = json_put(item, "at", json_object_new_object());
    if (!at)
        return -1;
    cleanup_buf struct buf places = {0};
    redactor_list_places(redactor, number, &places);
    char *json = buf_take(&places);
    if (!json)
        return -1;
    json_object_set_serializer(at, json_object_userdata_to_json_string, json,
                               json_object_free_userdata);
    return 0;
}

/* One text for each variable, in order. It is empty where the value is logged on purpose. */
static strings list_secrets(const struct auditor *auditor)
{
    strings secrets = {0};
    each (variable, auditor->variables) {
        const char *secret = variable->value;
        if (variable->runs_code)
            secret = "";
        *vec_push(auditor->arena, &secrets) = secret;
    }
    return secrets;
}

/* A value that was passed in may also turn up in the command, a message or a looked-up name. */
static int redact(struct auditor *auditor, json_object *line)
{
    strings secrets = list_secrets(auditor);
    list_texts(auditor, line);
    if (auditor->arena->failed)
        return -1;
    size_t longest = 0;
    each (text, auditor->texts)
        longest = larger(longest, strlen(json_text(text->string)));

    cleanup_redactor struct redactor redactor = {0};
    if (redactor_init(&redactor, &secrets, longest) < 0)
        return -1;
    each (text, auditor->texts)
        if (redact_text(&redactor, text) < 0)
            return -1;
    json_object *list = json_put(line, "redactions", json_object_new_array());
    for (size_t i = 0; i < auditor->variables.count; i++) {
        if (!redactor_found(&redactor, i))
            continue;
        if (add_redaction(list, &redactor, i, &auditor->variables.items[i]) < 0)
            return -1;
    }
    return 0;
}

static json_object *time_as_json(void)
{
    char text[32];
    struct tm parts;
    time_t now = time(NULL);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    return json_new_text(text);
}

/* A line owns all that is put into it, so each line gets its own copy of the policy. */
static json_object *copy_of(json_object *value)
{
    json_object *copy = NULL;
    if (json_object_deep_copy(value, &copy, NULL) < 0)
        return NULL;
    return copy;
}

json_object *audit_grant_as_json(const char *name, json_object *granted, const char *by)
{
    json_object *line = json_object_new_object();
    json_put(line, "version", json_object_new_int(AUDIT_VERSION));
    json_put(line, "time", time_as_json());
    json_put(line, "name", json_new_text(name));
    json_put(line, "grant", copy_of(granted));
    json_put(line, "by", json_new_text(by));
    return line;
}

json_object *audit_as_json(const struct resolved_policy *resolved, json_object *policy,
                           const struct audited *command, const sbx_report *report)
{
    cleanup_arena struct arena arena = {0};
    struct auditor auditor = {.arena = &arena};
    add_variables(&auditor, &resolved->variables, "operator");
    add_variables(&auditor, &command->variables, "call");
    each (secret, resolved->settings.interception.secrets)
        *vec_push(&arena, &auditor.variables) = (struct audited_variable){
            .name = secret->name, .value = secret->value, .origin = "secret"};

    json_object *line = json_object_new_object();
    json_put(line, "version", json_object_new_int(AUDIT_VERSION));
    json_put(line, "time", time_as_json());
    json_put(line, "name", json_new_text(resolved->settings.name));
    if (command->client)
        json_put(line, "client", json_new_text(command->client));
    json_put(line, "command", json_new_strings(&command->argv));
    json_put(line, "workdir", json_new_text(command->workdir));
    json_put(line, "input_bytes", json_object_new_uint64(command->input_size));
    json_put(line, "variables", variables_as_json(&auditor));
    json_put(line, "report", report_as_json(report));
    json_put(line, "connections", traffic_as_json(&report->result.traffic));
    if (interception_is_needed(&resolved->settings.interception))
        json_put(line, "requests", requests_as_json(&arena, &report->result.requests));
    json_put(line, "policy", copy_of(policy));
    if (redact(&auditor, line) < 0)
        json_release(&line);
    return line;
}
