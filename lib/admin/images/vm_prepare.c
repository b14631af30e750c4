/* Builds the files that a VM boots. */
#include "admin/images/tool.h"
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/data/data.h"
#include "tiers/vm/vm_files.h"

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

    if (vm_name_files(&arena, &image, &files, err) < 0)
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
