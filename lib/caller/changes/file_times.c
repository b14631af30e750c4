/* Chooses the times of applied files. */
#include "caller/changes/file_times.h"

#include "caller/changes/file_clock.h"
#include "caller/changes/layer.h"

static bool replaces_content(const struct survey *survey, size_t index)
{
    const struct change *change = &survey->changes.items[index];
    if (!change->before)
        return survey_follows_removal(survey, index);
    if (change->before == change->after || change->size != change->host.size)
        return true;
    return !layer_same(survey->upper, survey->lower, change->path,
                       &(struct stat){.st_mode = change->after, .st_size = change->size});
}

static int compare_times(const void *a, const void *b)
{
    const struct timespec *first = &((const struct file_time *)a)->modified;
    const struct timespec *second = &((const struct file_time *)b)->modified;
    if (file_clock_is_later(first, second))
        return 1;
    if (file_clock_is_later(second, first))
        return -1;
    return 0;
}

int file_times_select(struct survey *survey, const struct changes *changes, file_times *times)
{
    const struct timespec began = changes_began(changes);
    file_times others = {0}; /* Written by a command, but with no content of the host's replaced. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec first_replaced = now;
    for (size_t i = 0; i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        struct file_time file = {i, change->modified};
        if (!S_ISREG(change->after) || file_clock_is_later(&file.modified, &now))
            continue;
        if (replaces_content(survey, i)) {
            *vec_push(&survey->arena, times) = file;
            if (file_clock_is_later(&first_replaced, &file.modified))
                first_replaced = file.modified;
        } else if (!file_clock_is_later(&began, &file.modified)) {
            *vec_push(&survey->arena, &others) = file;
        }
    }
    each (file, others)
        if (!file_clock_is_later(&first_replaced, &file->modified))
            *vec_push(&survey->arena, times) = *file;
    if (survey->arena.failed)
        return fail_with(ENOMEM);
    return 0;
}

void file_times_renew(file_times *times)
{
    enum { NANOSECONDS = 1000 * 1000 * 1000 };
    struct timespec next;
    struct timespec previous = {0};
    if (!times->count)
        return;
    qsort(times->items, times->count, sizeof *times->items, compare_times);
    clock_gettime(CLOCK_REALTIME, &next);
    each (file, *times) {
        if (file_clock_is_later(&file->modified, &previous))
            next.tv_nsec++;
        next.tv_sec += next.tv_nsec / NANOSECONDS;
        next.tv_nsec %= NANOSECONDS;
        previous = file->modified;
        file->modified = next;
    }
    file_clock_pass(&next);
}
