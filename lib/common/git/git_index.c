/* Parses versions 2 to 4 of git's index, as gitformat-index(5) describes them. */
#include "common/git/git_index.h"

#include <arpa/inet.h>

enum { CHANGED_AT = 0, INODE_AT = 20, MODE_AT = 24, ID_AT = 40 };
enum { NAME_LENGTH = 0xfff, EXTENSION_HEADER_SIZE = 8, PADDING = 8 };

static uint32_t read32(const struct buf *bytes, size_t at)
{
    uint32_t number;
    memcpy(&number, bytes->data + at, sizeof number);
    return ntohl(number);
}

static unsigned read16(const struct buf *bytes, size_t at)
{
    uint16_t number;
    memcpy(&number, bytes->data + at, sizeof number);
    return ntohs(number);
}

static bool has(const struct buf *bytes, size_t at, size_t size)
{
    return at <= bytes->length && size <= bytes->length - at;
}

struct cursor {
    size_t at;
    bool starts_block;
    size_t path_length;
    char path[PATH_MAX]; /* A longer one is cut: no system call would take it. */
};

/* Version 4 says how much to take off the end of the previous path. Returns what is kept. */
static bool take_prefix(const struct buf *bytes, struct cursor *cursor, size_t *kept)
{
    uint64_t strip = 0;
    for (;;) {
        if (!has(bytes, cursor->at, 1) || strip > UINT32_MAX)
            return false;
        unsigned char byte = (unsigned char)bytes->data[cursor->at++];
        strip = (strip << 7) + (byte & 0x7f);
        if (!(byte & 0x80))
            break;
        strip++;
    }
    *kept = 0;
    if (cursor->starts_block)
        return true;
    *kept = cursor->path_length - strip;
    return strip <= cursor->path_length;
}

static bool take_path(const struct index_parser *parser, struct cursor *cursor, unsigned flags)
{
    const struct buf *bytes = parser->bytes;
    size_t kept = 0;
    if (parser->version == 4 && !take_prefix(bytes, cursor, &kept))
        return false;
    size_t length = flags & NAME_LENGTH;
    if (length == NAME_LENGTH)
        length = kept + strlen(bytes->data + cursor->at);
    if (length < kept || !has(bytes, cursor->at, length - kept + 1))
        return false;
    size_t end = smaller(length, sizeof cursor->path - 1);
    if (kept < end)
        memcpy(cursor->path + kept, bytes->data + cursor->at, end - kept);
    cursor->path[end] = '\0';
    cursor->path_length = length;
    cursor->at += length - kept + 1;
    return true;
}

static bool take_entry(const struct index_parser *parser, struct cursor *cursor)
{
    const struct buf *bytes = parser->bytes;
    struct index_entry entry = {.path = cursor->path, .start = cursor->at};
    entry.flags_at = entry.start + ID_AT + parser->id_size;
    if (!has(bytes, entry.flags_at, 2 * sizeof(uint16_t)))
        return false;
    entry.mode = read32(bytes, entry.start + MODE_AT);
    entry.stamp =
        index_stamp(read32(bytes, entry.start + INODE_AT), read32(bytes, entry.start + CHANGED_AT));
    entry.id = (const unsigned char *)bytes->data + entry.start + ID_AT;
    entry.flags = read16(bytes, entry.flags_at);
    entry.name_at = entry.flags_at + sizeof(uint16_t);
    if (entry.flags & INDEX_EXTENDED) {
        entry.extended_flags = read16(bytes, entry.name_at);
        entry.name_at += sizeof(uint16_t);
    }
    cursor->at = entry.name_at;
    if (!take_path(parser, cursor, entry.flags))
        return false;
    entry.name_end = cursor->at;
    if (parser->version != 4)
        cursor->at = entry.start + (cursor->at - entry.start + PADDING - 1) / PADDING * PADDING;
    cursor->starts_block = false;
    if (parser->visit)
        parser->visit(parser->context, &entry);
    return true;
}

/* Returns the offset after the entries, or 0 if one is damaged. */
static size_t take_entries(const struct index_parser *parser, size_t at, uint32_t count)
{
    struct cursor cursor = {.at = at, .starts_block = true};
    for (uint32_t i = 0; i < count; i++)
        if (!take_entry(parser, &cursor))
            return 0;
    return cursor.at;
}

size_t git_index_next_extension(const struct index_parser *parser, size_t at)
{
    if (!has(parser->bytes, at, EXTENSION_HEADER_SIZE + parser->id_size))
        return 0;
    return EXTENSION_HEADER_SIZE + (size_t)read32(parser->bytes, at + 4);
}

bool git_index_parse(struct index_parser *parser)
{
    const struct buf *bytes = parser->bytes;
    if (!has(bytes, 0, INDEX_HEADER_SIZE) || memcmp(bytes->data, "DIRC", 4) != 0)
        return false;
    parser->version = read32(bytes, 4);
    if (parser->version < 2 || parser->version > 4)
        return false;
    size_t at = take_entries(parser, INDEX_HEADER_SIZE, read32(bytes, 8));
    if (!at)
        return false;
    parser->extensions_at = at;
    for (;;) {
        size_t size = git_index_next_extension(parser, at);
        if (!size)
            return at + parser->id_size == bytes->length;
        if (memcmp(bytes->data + at, "link", 4) == 0)
            parser->shared_id = (const unsigned char *)bytes->data + at + EXTENSION_HEADER_SIZE;
        at += size;
    }
}

/* After its header and a version, the table has an offset and a count for each block. */
static void take_blocks(const struct index_parser *parser, size_t at, size_t size)
{
    const struct buf *bytes = parser->bytes;
    uint64_t entries_left = bytes->length / ID_AT;
    for (size_t row = EXTENSION_HEADER_SIZE + 4; row + 8 <= size; row += 8) {
        if (!has(bytes, at + row, 8))
            return;
        uint32_t count = (uint32_t)smaller(read32(bytes, at + row + 4), entries_left);
        entries_left -= count;
        if (count)
            (void)take_entries(parser, read32(bytes, at + row), count);
    }
}

/* The last extension, "EOIE", says where the others begin. */
void git_index_parse_blocks(const struct index_parser *parser)
{
    const struct buf *bytes = parser->bytes;
    size_t from_end = EXTENSION_HEADER_SIZE + 4 + 2 * parser->id_size;
    if (!parser->version || bytes->length < from_end)
        return;
    size_t last = bytes->length - from_end;
    if (memcmp(bytes->data + last, "EOIE", 4) != 0)
        return;
    size_t at = read32(bytes, last + EXTENSION_HEADER_SIZE);
    for (;;) {
        size_t size = git_index_next_extension(parser, at);
        if (!size)
            return;
        if (memcmp(bytes->data + at, "IEOT", 4) == 0) {
            take_blocks(parser, at, size);
            return;
        }
        at += size;
    }
}
