/* The calls into libarchive. The library only reads: it never writes a file. */
#include "unpack/archive_reader.h"

#include "common/base/dynamic.h"
#include "common/base/quote.h"

#include <archive.h>
#include <archive_entry.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(archive_read_new) X(archive_read_support_filter_gzip) \
    X(archive_read_support_filter_zstd) X(archive_read_support_filter_xz) \
    X(archive_read_support_filter_bzip2) X(archive_read_support_format_tar) \
    X(archive_read_support_format_raw) X(archive_read_open_fd) \
    X(archive_read_next_header) X(archive_read_data) \
    X(archive_read_free) X(archive_error_string) \
    X(archive_entry_pathname) X(archive_entry_hardlink) \
    X(archive_entry_symlink) X(archive_entry_mode) \
    X(archive_entry_mtime) X(archive_entry_size) \
    X(archive_read_support_format_empty)
/* clang-format on */

static struct {
    FUNCTIONS(DYNAMIC_FIELD)
} library;

int reader_load(sbx_error **err)
{
    static const char *const names[] = {FUNCTIONS(DYNAMIC_NAME) NULL};
    if (dynamic_load("libarchive.so.13", names, &library, err) < 0)
        return fail_advice(err, "install libarchive");
    return 0;
}

int reader_fail(const struct archive_reader *reader, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *reason = text_or(library.archive_error_string(reader->archive), "it is cut short");
    return fail(err, EINVAL, "not a whole tar archive: %s", quote_line(&arena, reason));
}

int reader_open(struct archive_reader *reader, int file, enum reader_format format, sbx_error **err)
{
    reader->archive = library.archive_read_new();
    if (!reader->archive)
        return fail_memory(err);
    library.archive_read_support_filter_gzip(reader->archive);
    library.archive_read_support_filter_zstd(reader->archive);
    library.archive_read_support_filter_xz(reader->archive);
    library.archive_read_support_filter_bzip2(reader->archive);
    library.archive_read_support_format_empty(reader->archive);
    if (format == READER_RAW)
        library.archive_read_support_format_raw(reader->archive);
    else
        library.archive_read_support_format_tar(reader->archive);

    (void)lseek(file, 0, SEEK_SET);
    if (library.archive_read_open_fd(reader->archive, file, READER_BLOCK) != ARCHIVE_OK)
        return reader_fail(reader, err);
    return 0;
}

int reader_next(struct archive_reader *reader, struct tar_entry *entry)
{
    struct archive_entry *header;
    int status = library.archive_read_next_header(reader->archive, &header);
    if (status == ARCHIVE_EOF)
        return 0;
    /* A warning is about a name that is not in the locale's encoding. Its bytes are still right. */
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
        return -1;
    entry->path = library.archive_entry_pathname(header);
    if (!entry->path)
        return -1;
    entry->hard_link = library.archive_entry_hardlink(header);
    entry->symlink = library.archive_entry_symlink(header);
    entry->mode = library.archive_entry_mode(header);
    entry->size = library.archive_entry_size(header);
    entry->modified = library.archive_entry_mtime(header);
    return 1;
}

ssize_t reader_read(struct archive_reader *reader, char *block, size_t size)
{
    return library.archive_read_data(reader->archive, block, size);
}

void reader_close(struct archive_reader *reader)
{
    if (reader->archive)
        library.archive_read_free(reader->archive);
    reader->archive = NULL;
}
