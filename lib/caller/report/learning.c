/* Learns hosts and limits from a result, and writes the policy with all lessons. */
#include "caller/report/learning.h"

#include "caller/report/report.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/units.h"

/* A limit does not say by how much it was missed, and three rounds should be enough. */
enum { GROWTH = 4 };

/* The file is replaced, and a slip of the hand must not cost somebody another file. */
static int check_replaceable(const char *path, sbx_error **err)
{
    struct stat status;
    if (stat(path, &status) < 0 || (S_ISREG(status.st_mode) && status.st_size == 0))
        return 0;
    sbx_policy *trial = sbx_policy_new();
    if (!trial)
        return fail_memory(err);
    bool is_policy = S_ISREG(status.st_mode) && sbx_policy_set(trial, "policy", path, NULL) == 0;
    sbx_policy_free(trial);
    if (is_policy)
        return 0;
    return fail(err, EEXIST, "%s exists and is no policy file (give --learn another name)", path);
}

int learning_open(struct learning *learning, const sbx_policy *policy,
                  const struct settings *settings, sbx_error **err)
{
    if (!settings->learn)
        return 0;
    if (check_replaceable(settings->learn, err) < 0)
        return -1;
    learning->policy = sbx_policy_new();
    if (!learning->policy)
        return fail_memory(err);
    struct arena *arena = &learning->policy->arena;
    each (entry, policy->entries) {
        struct policy_entry copy = {entry->option, arena_copy(arena, entry->value), entry->layer};
        if (index_of(WORDS("learn", "report"), entry->option->name) >= 0)
            continue;
        if (policy_add_entry(learning->policy, &copy, err) < 0)
            return -1;
    }
    const char *folder = path_parent(arena, settings->learn);
    learning->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (learning->folder >= 0 && access(folder, W_OK) == 0)
        return 0;
    error_set_errno(err, "cannot write in %s", folder);
    return fail_advice(err, "check --learn");
}

void learning_close(struct learning *learning)
{
    sbx_policy_free(learning->policy);
    learning->policy = NULL;
    fd_close(&learning->folder);
}

static void lessons_from_violations(struct arena *arena, const struct result *result,
                                    lesson_list *lessons)
{
    each (violation, result->violations) {
        struct lesson lesson = {
            .value = violation_host_to_allow(arena, violation),
            .reason = arena_printf(arena, "sbx blocked %s", violation_describe(arena, violation))};
        if (lesson.value)
            lesson.option = "allow-host";
        if (violation_needs_nesting(violation))
            lesson = (struct lesson){"security-opt", "nesting", lesson.reason};
        *vec_push(arena, lessons) = lesson;
    }
}

static void raise_folder(struct arena *arena, const struct mount *mount, lesson_list *lessons)
{
    if (!mount || mount->kind != MOUNT_TMPFS || equal(mount->target, STAND_INS_FOLDER))
        return;
    const char *value = arena_printf(arena, "%s:%s,size=%s", mount->target,
                                     mount->flags & MOUNT_NOEXEC ? "noexec" : "exec",
                                     format_size(arena, GROWTH * mount->size));
    *vec_push(arena, lessons) = (struct lesson){"tmpfs", value, "it filled that folder"};
}

static void lessons_from_limits(struct arena *arena, const struct plan *plan,
                                const struct result *result, lesson_list *lessons)
{
    const struct limits *limits = &plan->limits;
    if ((result->limits_hit & SBX_LIMIT_MEMORY) && limits->memory)
        *vec_push(arena, lessons) = (struct lesson){
            "memory", format_size(arena, GROWTH * limits->memory), "it ran out of memory"};
    if ((result->limits_hit & SBX_LIMIT_PIDS) && limits->pids)
        *vec_push(arena, lessons) = (struct lesson){
            "pids-limit", arena_printf(arena, "%ju", (uintmax_t)(GROWTH * limits->pids)),
            "it reached the limit on processes and threads"};
    each (folder, result->full_folders)
        raise_folder(arena, plan_mount_at(plan, *folder), lessons);
}

static bool has_entry(const sbx_policy *policy, const char *option, const char *value)
{
    each (entry, policy->entries)
        if (equal(entry->option->name, option) && (!value || equal(entry->value, value)))
            return true;
    return false;
}

/* The defaults are left out, so that the file says only what was chosen or learned. */
static int write_policy(const struct learning *learning, const char *path)
{
    cleanup_buf struct buf text = {0};
    sticky_error_reset();
    cleanup_json json_object *root = policy_as_json(learning->policy, true);
    for (size_t i = 0; root && i < option_count; i++)
        if (!has_entry(learning->policy, options[i].name, NULL))
            json_object_object_del(root, options[i].name);
    cleanup_free char *printed = json_print(root, true);
    buf_printf(&text, "%s\n", text_or(printed, ""));
    if (!printed || text.failed || sticky_error_check("", NULL) < 0)
        return fail_with(ENOMEM);
    return file_replace(learning->folder, path_name(path), text.data, text.length, 0600);
}

/* Returns whether the policy has gained a line. */
static bool take_lesson(sbx_policy *policy, const struct lesson *lesson, struct arena *arena,
                        strings *notes)
{
    if (lesson->option && has_entry(policy, lesson->option, lesson->value))
        return false;
    if (!lesson->option || sbx_policy_set(policy, lesson->option, lesson->value, NULL) < 0) {
        strings_add_once(arena, notes,
                         quote_line(arena, arena_printf(arena, "not learned: %s", lesson->reason)));
        return false;
    }
    const char *note = arena_printf(arena, "learned --%s %s, because %s", lesson->option,
                                    quote_word(arena, lesson->value), lesson->reason);
    strings_add(arena, notes, quote_line(arena, note));
    return true;
}

void learning_write(struct learning *learning, struct arena *arena, const struct evidence *evidence,
                    struct result *result)
{
    cleanup_arena struct arena scratch = {0};
    struct screen screen = {
        .arena = &scratch, .resolved = evidence->resolved, .plan = evidence->plan};
    const char *path = evidence->resolved->settings.learn;
    lesson_list lessons = {0};
    size_t count = 0;
    if (!learning->policy || result->outcome == SBX_SETUP_FAILED)
        return;
    lessons_from_paths(&screen, evidence, result, &lessons);
    if (strings_have(&result->notes, NEEDS_WORKSPACE))
        *vec_push(&scratch, &lessons) = (struct lesson){
            "workspace", arena_printf(&scratch, "%s:ro", evidence->resolved->caller_cwd),
            "it named a file of the current folder"};
    lessons_from_violations(&scratch, result, &lessons);
    lessons_from_limits(&scratch, evidence->plan, result, &lessons);
    if (result->findings.flags & FOUND_TOO_MANY_LOOKUPS)
        *vec_push(&scratch, &lessons) =
            (struct lesson){.reason = "it missed more paths than sbx can list"};
    each (lesson, lessons)
        if (take_lesson(learning->policy, lesson, arena, &result->notes))
            count++;
    const char *name = quote_word(arena, path);
    errno = ENOMEM;
    if (scratch.failed || write_policy(learning, path) < 0)
        result_fail(
            arena, result,
            arena_printf(arena, "cannot write %s: %s (check --learn)", name, strerror(errno)));
    else if (count)
        strings_add(
            arena, &result->notes,
            arena_printf(
                arena,
                "the command chose what it looked for, so read %s before you give it to --policy; "
                "another round with --learn may find more",
                name));
    else
        strings_add(arena, &result->notes,
                    arena_printf(arena,
                                 "there was nothing new to learn for %s (sbx cannot see a missing "
                                 "variable, which -e NAME passes)",
                                 name));
}
