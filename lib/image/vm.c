/* Finds and prepares the VM's files. */
#include "image/vm.h"

#include "base/file.h"
#include "base/path.h"
#include "base/quote.h"
#include "base/user.h"
#include "config.h"
#include "data/data.h"
#include "image/host_program.h"
#include "image/tool.h"

extern const char data_agent[];
extern const size_t data_agent_size;

static int name_files(struct arena *arena, const struct image *image, struct vm_files *files,
                      sbx_error **err)
{
    const char *cache = user_folder(arena, USER_CACHE);
    if (!cache)
        return fail(err, ENOENT, "there is no home to keep the VM's files in (set XDG_CACHE_HOME)");
    files->folder = path_real_so_far(arena, path_join(arena, cache, "vm-1"));
    files->modules = path_join(arena, files->folder, "modules.cpio");
    files->root = image->root
                      ? arena_printf(arena, "%s/root-%s.img", files->folder, path_name(image->root))
                      : path_join(arena, files->folder, "root.img");
    return arena->failed ? fail_memory(err) : 0;
}

int vm_find(struct arena *arena, const struct image *image, const char *name,
            struct vm_files *files, sbx_error **err)
{
    if (name_files(arena, image, files, err) < 0)
        return -1;
    if (!file_exists(AT_FDCWD, files->root) || !file_exists(AT_FDCWD, files->modules))
        return fail(err, ENOENT, "there is no VM to boot yet (run sbx-ctl vm prepare%s%s)",
                    name ? " --image " : "", name ? name : "");
    return 0;
}

/* An entry in cpio's "newc" format. The kernel unpacks archives that simply follow each other. */
static void add_entry(struct buf *archive, const char *name, unsigned mode, const char *data,
                      size_t size)
{
    buf_printf(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x%s", 1, mode, 0, 1, 0, size,
               0, strlen(name) + 1, 0, name);
    buf_add(archive, "\0\0\0\0", 4 - archive->length % 4);
    buf_add(archive, data, size);
    buf_add(archive, "\0\0\0", -archive->length % 4);
}

int payload_open(const char *modules, sbx_error **err)
{
    cleanup_buf struct buf archive = {0};
    if (!SBX_HAVE_AGENT)
        return fail(err, ENOTSUP,
                    "this build has no guest agent (build it with -Dguests=enabled, which needs a "
                    "static libc)");
    if (modules) {
        if (file_read(AT_FDCWD, modules, &archive, 64 * MIB) < 0)
            return fail_errno(err, "cannot read %s", modules);
        add_entry(&archive, "init", S_IFREG | 0755, data_agent, data_agent_size);
        add_entry(&archive, "TRAILER!!!", 0, "", 0);
    }
    if (archive.failed)
        return fail_memory(err);
    int file = memory_file("sbx-payload", modules ? archive.data : data_agent,
                           modules ? archive.length : data_agent_size);
    return file < 0 ? fail_errno(err, "cannot load the guest's agent into memory") : file;
}

int sbx_vm_prepare(const char *name, const char *const packages[], sbx_progress *progress,
                   void *context, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf last = {0};
    __attribute__((cleanup(image_close))) struct image image = {.lock = -1};
    struct vm_files files;
    strings argv = {0};
    if (name && packages && *packages)
        return fail(err, EINVAL,
                    "an image is the whole root, so no package can be added (keep one)");
    if (name && image_open(&arena, name, &image, err) < 0)
        return -1;

    if (name_files(&arena, &image, &files, err) < 0)
        return -1;
    if (make_folders(files.folder, 0700) < 0)
        return fail_errno(err, "cannot make %s", files.folder);
    for (const char *const *word = WORDS("/bin/sh", "-c", data_prepare_vm, "sh", files.folder,
                                         files.root, image.root ? image.root : "");
         *word; word++)
        strings_add(&arena, &argv, *word);
    for (; packages && *packages; packages++) {
        if (**packages == '-')
            return fail(err, EINVAL, "'%s' is no package's name", *packages);
        strings_add(&arena, &argv, *packages);
    }
    char **words = strings_array(&arena, &argv);
    if (arena.failed)
        return fail_memory(err);
    /* Its tools are the distribution's, so the caller's PATH has no say in them. */
    if (tool_run((const char *const *)words, SYSTEM_PATH, progress, context, &last) < 0)
        return fail_errno(err, "cannot start /bin/sh");
    /* The exit status is lost if SIGCHLD is ignored, so the last line tells. */
    if (after(buf_text(&last), "ready"))
        return 0;
    const char *reason = after(buf_text(&last), "fatal: ");
    return fail(err, EIO, "cannot prepare the VM: %s",
                quote_line(&arena, reason ? reason : buf_text(&last)));
}
