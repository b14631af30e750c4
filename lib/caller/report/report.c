/* Reports, as values and as JSON. */
#include "caller/report/report.h"

#include "common/base/clock.h"
#include "common/base/units.h"

enum { REPORT_VERSION = 1 };

const char *sbx_outcome_name(sbx_outcome outcome)
{
    static const char *const names[] = {"exited",    "signaled",  "timeout",      "oom",
                                        "violation", "cancelled", "setup_failed", "exec_failed"};
    if ((size_t)outcome >= COUNT(names))
        return "unknown";
    return names[outcome];
}

sbx_outcome sbx_report_outcome(const sbx_report *report)
{
    return report->result.outcome;
}

int sbx_report_exit_code(const sbx_report *report)
{
    return report->result.exit_code;
}

int sbx_report_signal(const sbx_report *report)
{
    return report->result.signal;
}

uint64_t sbx_report_wall_time(const sbx_report *report)
{
    return report->result.wall;
}

uint64_t sbx_report_cpu_time(const sbx_report *report)
{
    return report->result.cpu;
}

uint64_t sbx_report_peak_memory(const sbx_report *report)
{
    return report->result.peak_memory;
}

unsigned sbx_report_limits_hit(const sbx_report *report)
{
    return report->result.limits_hit;
}

unsigned sbx_report_step(const sbx_report *report)
{
    return report->result.step;
}

const char *sbx_report_message(const sbx_report *report)
{
    return report->result.message;
}

const char *sbx_report_note(const sbx_report *report, size_t index)
{
    if (index >= report->result.notes.count)
        return NULL;
    return report->result.notes.items[index];
}

static json_object *milliseconds(uint64_t microseconds)
{
    char text[32];
    unsigned long long tenths = (microseconds + 50) / 100;
    snprintf(text, sizeof text, "%llu.%llu", tenths / 10, tenths % 10);
    return json_object_new_double_s((double)tenths / 10, text);
}

/* json-c stands for JSON's null by NULL. */
static json_object *signal_as_json(int number)
{
    if (!number)
        return NULL;
    return json_object_new_int(number);
}

static json_object *limits_as_json(unsigned limits_hit)
{
    /* In the order of the SBX_LIMIT_ bits. */
    static const char *const names[] = {"memory", "pids", "cpu-time", "output", "disk"};
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < COUNT(names); i++)
        if (limits_hit & (1U << i))
            json_put(list, NULL, json_new_text(names[i]));
    return list;
}

json_object *report_as_json(const sbx_report *report)
{
    static const char *const enforcements[] = {"fallback", "cgroup1", "cgroup2", "vm"};
    const struct result *result = &report->result;
    json_object *root = json_object_new_object();
    json_put(root, "version", json_object_new_int(REPORT_VERSION));
    json_put(root, "outcome", json_new_text(sbx_outcome_name(result->outcome)));
    json_put(root, "exit_code", json_object_new_int(result->exit_code));
    if (result->step)
        json_put(root, "step", json_object_new_uint64(result->step));
    json_put(root, "signal", signal_as_json(result->signal));
    json_put(root, "wall_ms", milliseconds(result->wall));
    json_put(root, "cpu_ms", milliseconds(result->cpu));
    json_put(root, "peak_memory_bytes", json_object_new_uint64(result->peak_memory));
    json_put(root, "sandbox_tier", json_new_text(report->tier->name));
    json_put(root, "enforcement", json_new_text(enforcements[report->enforcement]));
    json_put(root, "limits_hit", limits_as_json(result->limits_hit));
    json_put(root, "degraded", json_new_strings(&result->degraded));
    json_put(root, "violations", violations_as_json(&result->violations, report->tier));
    if (result->message)
        json_put(root, "message", json_new_text(result->message));
    if (result->notes.count)
        json_put(root, "hints", json_new_strings(&result->notes));
    return root;
}

char *sbx_report_to_json(const sbx_report *report)
{
    cleanup_json json_object *root = report_as_json(report);
    return json_print(root, false);
}
