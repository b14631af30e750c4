/* Finds the files that a VM boots. */
#include "tiers/vm/vm_files.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/user.h"

int vm_name_files(struct arena *arena, const struct image *image, struct vm_files *files,
                  sbx_error **err)
{
    const char *cache = user_folder(arena, USER_CACHE);
    if (!cache)
        return fail(err, ENOENT, "there is no home to keep the VM's files in (set XDG_CACHE_HOME)");
    files->folder = path_real_so_far(arena, path_join(arena, cache, "vm-1"));
    files->modules = path_join(arena, files->folder, "modules.cpio");
    if (image->root)
        files->root = arena_printf(arena, "%s/root-%s.img", files->folder, path_name(image->root));
    else
        files->root = path_join(arena, files->folder, "root.img");
    if (arena->failed)
        return fail_memory(err);
    return 0;
}

int vm_find(struct arena *arena, const struct image *image, const char *name,
            struct vm_files *files, sbx_error **err)
{
    if (vm_name_files(arena, image, files, err) < 0)
        return -1;
    if (file_exists(AT_FDCWD, files->root) && file_exists(AT_FDCWD, files->modules))
        return 0;
    if (name)
        return fail(err, ENOENT, "there is no VM to boot yet (run sbx-ctl vm prepare --image %s)",
                    name);
    return fail(err, ENOENT, "there is no VM to boot yet (run sbx-ctl vm prepare)");
}
