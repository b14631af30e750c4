/* Knows which argument of each such call is which. */
#include "keeper/removal_shapes.h"

#include "common/base/path.h"

#define NONE NO_ARGUMENT

static const struct call_shape {
    const char *name;
    int dir, path, new_dir, new_path, flags;
} shapes[] = {
    {"unlink", NONE, 0, NONE, NONE, NONE}, {"unlinkat", 0, 1, NONE, NONE, 2},
    {"rmdir", NONE, 0, NONE, NONE, NONE},  {"rename", NONE, 0, NONE, 1, NONE},
    {"renameat", 0, 1, 2, 3, NONE},        {"renameat2", 0, 1, 2, 3, 4},
};

static const struct call_shape *find_shape(const char *name)
{
    for (size_t i = 0; i < COUNT(shapes); i++)
        if (equal(shapes[i].name, name))
            return &shapes[i];
    return NULL;
}

bool is_removal_call(const char *name)
{
    return find_shape(name) != NULL;
}

static bool read_operand(const struct seccomp_notif *notice, int dir, int path,
                         struct operand *operand)
{
    char *text = operand->path.text;
    if (!stopped_path_read(notice, dir, path, &operand->path))
        return false;
    operand->had_slash = ends_with(text, "/");
    for (size_t length = strlen(text); length > 1 && text[length - 1] == '/'; length--)
        text[length - 1] = '\0';
    operand->name = path_name(text);
    return true;
}

bool removal_call_read(struct removal_call *call, const char *name,
                       const struct seccomp_notif *notice)
{
    const struct call_shape *shape = find_shape(name);
    call->source.folder = -1;
    call->target.folder = -1;
    call->is_rename = shape->new_path != NONE;
    call->flags = equal(name, "rmdir") ? AT_REMOVEDIR : 0;
    if (shape->flags != NONE)
        call->flags = (unsigned)notice->data.args[shape->flags];
    if (!read_operand(notice, shape->dir, shape->path, &call->source))
        return false;
    return read_operand(notice, shape->new_dir, shape->new_path, &call->target);
}

static int open_folder(struct operand *operand)
{
    cleanup_arena struct arena arena = {0};
    const char *folder = path_parent(&arena, operand->path.text);
    if (arena.failed)
        return fail_with(ENOMEM);
    operand->folder = stopped_path_open(&operand->path, folder, O_DIRECTORY);
    return operand->folder < 0 ? -1 : 0;
}

int removal_call_open_folders(struct removal_call *call)
{
    if (open_folder(&call->source) < 0)
        return -1;
    if (call->is_rename)
        return open_folder(&call->target);
    return 0;
}

void removal_call_close(struct removal_call *call)
{
    fd_close(&call->source.folder);
    fd_close(&call->target.folder);
}
