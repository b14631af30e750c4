/* Builds the files that a VM boots. */
#include "admin/images/tool.h"
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/data/data.h"
#include "tiers/vm/vm_files.h"

/* The command that runs common/data/prepare_vm.sh, or NULL. */
static char **script_command(struct arena *arena, const struct vm_files *files,
                             const struct image *image, const char *const *packages,
                             sbx_error **err)
{
    const char *const *start = WORDS("/bin/sh", "-c", data_prepare_vm, "sh", files->folder,
                                     files->root, text_or(image->root, ""));
    strings words = {0};
    for (const char *const *word = start; *word; word++)
        strings_add(arena, &words, *word);
    for (const char *const *package = packages; *package; package++) {
        /* apt-get would take it for an option. */
        if (**package == '-') {
            error_set(err, EINVAL, "'%s' is no package's name", *package);
            return NULL;
        }
        strings_add(arena, &words, *package);
    }
    char **argv = strings_array(arena, &words);
    if (arena->failed) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    return argv;
}

static int run_script(struct arena *arena, char **argv, sbx_progress *progress, void *context,
                      sbx_error **err)
{
    cleanup_buf struct buf last = {0};
    /* The script uses the distribution's tools, so the caller's PATH has no say in them. */
    if (tool_run((const char *const *)argv, SYSTEM_PATH, progress, context, &last) < 0)
        return fail_errno(err, "cannot start /bin/sh");
    /* The exit status is lost if SIGCHLD is ignored, so the last line says how the script ended. */
    const char *last_line = buf_text(&last);
    if (after(last_line, "ready"))
        return 0;
    const char *reason = text_or(after(last_line, "fatal: "), last_line);
    return fail(err, EIO, "cannot prepare the VM: %s", quote_line(arena, reason));
}

int sbx_vm_prepare(const char *name, const char *const packages[], sbx_progress *progress,
                   void *context, sbx_error **err)
{
    static const char *const no_packages[] = {NULL};
    cleanup_arena struct arena arena = {0};
    __attribute__((cleanup(image_close))) struct image image = {.lock = -1};
    struct vm_files files;
    if (!packages)
        packages = no_packages;
    if (name && *packages)
        return fail(err, EINVAL,
                    "an image is the whole root, so no package can be added (keep one)");
    if (name && image_open(&arena, name, &image, err) < 0)
        return -1;

    if (vm_name_files(&arena, &image, &files, err) < 0)
        return -1;
    if (make_folders(files.folder, 0700) < 0)
        return fail_errno(err, "cannot make %s", files.folder);
    char **argv = script_command(&arena, &files, &image, packages, err);
    if (!argv)
        return -1;
    return run_script(&arena, argv, progress, context, err);
}
