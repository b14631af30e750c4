/* Compares what two indexes have staged. */
#include "common/git/git_index.h"

static void add_staged(void *context, const struct index_entry *entry)
{
    struct buf *staged = context;
    buf_printf(staged, "%o %x %x %s\n", entry->mode, entry->flags, entry->extended_flags,
               entry->path);
    buf_add(staged, entry->id, SHA1_ID_SIZE);
}

static bool list_staged(const struct buf *index, struct buf *staged)
{
    struct index_parser parser = {
        .bytes = index, .id_size = SHA1_ID_SIZE, .visit = add_staged, .context = staged};
    return git_index_parse(&parser) && !parser.shared_id && !staged->failed;
}

bool git_index_stages_same(const struct buf *first, const struct buf *second)
{
    cleanup_buf struct buf first_staged = {0};
    cleanup_buf struct buf second_staged = {0};
    if (!list_staged(first, &first_staged) || !list_staged(second, &second_staged))
        return false;
    return first_staged.length == second_staged.length &&
           memcmp(buf_text(&first_staged), buf_text(&second_staged), first_staged.length) == 0;
}
