/* Calls zlib. */
#include "relay/intercept/compression.h"

/* Added to the size of zlib's window, these choose the format. */
enum { WRITES_GZIP = 16, READS_GZIP_OR_ZLIB = 32, DEFAULT_MEMORY_LEVEL = 8 };

enum coding coding_named(const char *name)
{
    if (!name || !*name || strcasecmp(name, "identity") == 0)
        return CODING_NONE;
    if (strcasecmp(name, "gzip") == 0 || strcasecmp(name, "x-gzip") == 0)
        return CODING_GZIP;
    if (strcasecmp(name, "deflate") == 0)
        return CODING_DEFLATE;
    return CODING_UNKNOWN;
}

static int open_unpacker(struct unpacker *unpacker)
{
    if (zlib_library.inflateInit2_(&unpacker->stream, MAX_WBITS + READS_GZIP_OR_ZLIB, ZLIB_VERSION,
                                   (int)sizeof(z_stream)) != Z_OK)
        return -1;
    unpacker->is_open = true;
    return 0;
}

ssize_t unpacker_take(struct unpacker *unpacker, struct slice *input, char out[UNPACKED_MAX])
{
    z_stream *stream = &unpacker->stream;
    if (!unpacker->is_open && open_unpacker(unpacker) < 0)
        return -1;
    /* One gzip stream may follow another. */
    if (unpacker->is_whole && zlib_library.inflateReset(stream) != Z_OK)
        return -1;
    stream->next_in = (const Bytef *)input->data;
    stream->avail_in = (uInt)input->size;
    stream->next_out = (Bytef *)out;
    stream->avail_out = UNPACKED_MAX;
    int result = zlib_library.inflate(stream, Z_SYNC_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return -1;
    slice_skip(input, input->size - stream->avail_in);
    unpacker->is_whole = result == Z_STREAM_END;
    unpacker->may_have_more = !unpacker->is_whole && stream->avail_out == 0;
    return UNPACKED_MAX - stream->avail_out;
}

void unpacker_free(struct unpacker *unpacker)
{
    if (unpacker->is_open)
        zlib_library.inflateEnd(&unpacker->stream);
    *unpacker = (struct unpacker){0};
}

/* The bytes cross only the loopback, so they are stored and not compressed. */
static int open_packer(struct packer *packer, enum coding coding)
{
    int window = MAX_WBITS + (coding == CODING_GZIP ? WRITES_GZIP : 0);
    if (zlib_library.deflateInit2_(&packer->stream, Z_NO_COMPRESSION, Z_DEFLATED, window,
                                   DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY, ZLIB_VERSION,
                                   (int)sizeof(z_stream)) != Z_OK)
        return -1;
    packer->is_open = true;
    return 0;
}

int packer_add(struct packer *packer, enum coding coding, struct slice data, bool is_last,
               struct buf *out)
{
    z_stream *stream = &packer->stream;
    if (!packer->is_open && open_packer(packer, coding) < 0)
        return -1;
    stream->next_in = (const Bytef *)data.data;
    stream->avail_in = (uInt)data.size;
    do {
        stream->next_out = (Bytef *)buf_reserve(out, UNPACKED_MAX);
        stream->avail_out = UNPACKED_MAX;
        if (!stream->next_out)
            return -1;
        if (zlib_library.deflate(stream, is_last ? Z_FINISH : Z_SYNC_FLUSH) == Z_STREAM_ERROR)
            return -1;
        buf_commit(out, UNPACKED_MAX - stream->avail_out);
    } while (stream->avail_out == 0);
    return 0;
}

void packer_free(struct packer *packer)
{
    if (packer->is_open)
        zlib_library.deflateEnd(&packer->stream);
    *packer = (struct packer){0};
}
