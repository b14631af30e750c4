/* Packs the guest server for the kernel that starts it. */
#include "tiers/guest/payload.h"

#include "common/base/file.h"
#include "config.h"

#define MODULES_MAX (64 * MIB)

extern const char data_guest[];
extern const size_t data_guest_size;

static void pad_to_four(struct buf *archive)
{
    while (archive->length % 4 != 0 && !archive->failed)
        buf_add(archive, "", 1);
}

/* Appends an entry in cpio's "newc" format, whose header is a magic number and 13 hex fields. */
static void add_entry(struct buf *archive, const char *name, unsigned mode, const char *data,
                      size_t size)
{
    enum { INODE = 0, MODE = 1, LINKS = 4, FILE_SIZE = 6, NAME_SIZE = 11, FIELDS = 13 };
    size_t header[FIELDS] = {[INODE] = 1,
                             [MODE] = mode,
                             [LINKS] = 1,
                             [FILE_SIZE] = size,
                             [NAME_SIZE] = strlen(name) + 1};
    buf_puts(archive, "070701");
    for (size_t i = 0; i < FIELDS; i++)
        buf_printf(archive, "%08zx", header[i]);
    buf_add(archive, name, header[NAME_SIZE]);
    pad_to_four(archive);
    buf_add(archive, data, size);
    pad_to_four(archive);
}

static int check_built(sbx_error **err)
{
    if (SBX_HAVE_GUEST_SERVER)
        return 0;
    return fail(err, ENOTSUP,
                "this build has no guest server (build it with -Dguests=enabled, which needs a "
                "static libc and libcap)");
}

static int load(const char *data, size_t size, sbx_error **err)
{
    int file = memory_file("sbx-payload", data, size);
    if (file < 0)
        return fail_errno(err, "cannot load the guest server into memory");
    return file;
}

int payload_open_program(sbx_error **err)
{
    if (check_built(err) < 0)
        return -1;
    return load(data_guest, data_guest_size, err);
}

/* The kernel unpacks archives that simply follow each other. */
int payload_open_initramfs(const char *modules, sbx_error **err)
{
    cleanup_buf struct buf archive = {0};
    if (check_built(err) < 0)
        return -1;
    if (file_read(AT_FDCWD, modules, &archive, MODULES_MAX) < 0)
        return fail_errno(err, "cannot read %s", modules);
    add_entry(&archive, "init", S_IFREG | 0755, data_guest, data_guest_size);
    add_entry(&archive, "TRAILER!!!", 0, "", 0);
    if (archive.failed)
        return fail_memory(err);
    return load(archive.data, archive.length, err);
}
