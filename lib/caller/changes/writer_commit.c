/* Renames the staged versions into place, and removes what is to go. */
#include "caller/changes/writer_steps.h"
#include "common/base/path.h"

static int replace(const struct write_step *step)
{
    return renameat(step->parent, step->name, step->parent, path_name(step->change->path));
}

static int add(const struct write_step *step)
{
    const char *name = path_name(step->change->path);
    if (step->writer->force && !step->change->is_history)
        return replace(step);
    if (renameat2(step->parent, step->name, step->parent, name, RENAME_NOREPLACE) == 0)
        return 0;
    /* Not every file system has that flag. */
    if (errno == EINVAL)
        return replace(step);
    return -1;
}

static int remove_entry(const struct write_step *step)
{
    if (S_ISDIR(step->change->before))
        return unlinkat(step->parent, step->name, AT_REMOVEDIR);
    return unlinkat(step->parent, step->name, 0);
}

/* What is new comes first, so that a file that was moved always has one of its two names. */
enum phase { PHASE_ADD, PHASE_REPLACE, PHASE_RETYPE, PHASE_REMOVE, PHASE_NONE };

static enum phase phase_of(const struct workspace_writer *writer, size_t index)
{
    const struct change *change = &writer->survey->changes.items[index];
    if (!change->after) {
        if (change->makes_room)
            return PHASE_RETYPE;
        return PHASE_REMOVE;
    }
    if (!writer_is_staged_alone(writer, index))
        return PHASE_NONE;
    if (survey_follows_removal(writer->survey, index))
        return PHASE_RETYPE;
    if (change->before)
        return PHASE_REPLACE;
    return PHASE_ADD;
}

/* One rename turns a file into a link, or back. Only a folder needs its place cleared first. */
static bool is_renamed_over(const struct survey *survey, size_t removal)
{
    const struct change *changes = survey->changes.items;
    if (removal + 1 == survey->changes.count || !survey_follows_removal(survey, removal + 1))
        return false;
    return !S_ISDIR(changes[removal].before) && !S_ISDIR(changes[removal + 1].after);
}

static int commit_addition(const struct workspace_writer *writer, size_t index, sbx_error **err)
{
    const struct change *change = &writer->survey->changes.items[index];
    if (writer_perform(writer, change, writer->staged[index], add, err) < 0)
        return -1;
    if (writer->added)
        writer->added(writer, change);
    return 0;
}

static int commit_one(const struct workspace_writer *writer, size_t index, sbx_error **err)
{
    const struct change *change = &writer->survey->changes.items[index];
    const char *staged = writer->staged[index];
    if (index > 0 && is_renamed_over(writer->survey, index - 1))
        return writer_perform(writer, change, staged, replace, err);
    if (writer_check_host(writer, change, err) < 0)
        return -1;
    if (!change->before)
        return commit_addition(writer, index, err);
    if (change->after)
        return writer_perform(writer, change, staged, replace, err);
    if (is_renamed_over(writer->survey, index))
        return 0;
    return writer_perform(writer, change, change->path, remove_entry, err);
}

static int commit_phase(const struct workspace_writer *writer, enum phase phase, sbx_error **err)
{
    for (size_t i = 0; i < writer->survey->changes.count; i++) {
        if (phase_of(writer, i) != phase)
            continue;
        if (commit_one(writer, i, err) < 0)
            return -1;
    }
    return 0;
}

int writer_commit(struct workspace_writer *writer, sbx_error **err)
{
    for (enum phase phase = PHASE_ADD; phase < PHASE_NONE; phase++)
        if (commit_phase(writer, phase, err) < 0)
            return -1;
    if (writer_set_folder_modes(writer, false, err) < 0)
        return -1;
    return writer_flush_workspace(writer, err);
}
