/* Packs the guest server for the kernel that starts it. */
#include "tiers/guest/payload.h"

#include "common/base/file.h"
#include "config.h"

extern const char data_guest[];
extern const size_t data_guest_size;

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
    if (!SBX_HAVE_GUEST_SERVER)
        return fail(err, ENOTSUP,
                    "this build has no guest server (build it with -Dguests=enabled, which needs a "
                    "static libc)");
    if (modules) {
        if (file_read(AT_FDCWD, modules, &archive, 64 * MIB) < 0)
            return fail_errno(err, "cannot read %s", modules);
        add_entry(&archive, "init", S_IFREG | 0755, data_guest, data_guest_size);
        add_entry(&archive, "TRAILER!!!", 0, "", 0);
    }
    if (archive.failed)
        return fail_memory(err);
    int file = memory_file("sbx-payload", modules ? archive.data : data_guest,
                           modules ? archive.length : data_guest_size);
    return file < 0 ? fail_errno(err, "cannot load the guest server into memory") : file;
}
