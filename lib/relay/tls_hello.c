/* Finds every server name in a TLS ClientHello. A hello that cannot be read is refused. */
#include "relay/tls_hello.h"

enum { FIRST_RECORD_TYPE = 20, HANDSHAKE = 22, LAST_RECORD_TYPE = 23 };
enum { RECORD_HEADER = 5, MAJOR_VERSION = 3, HIGH_MAJOR_VERSION = 16 };
enum { CLIENT_HELLO = 1, VERSION_AND_RANDOM = 34, EXTENSION_SERVER_NAME = 0 };

struct bytes {
    const uint8_t *data;
    size_t size;
};

static bool take(struct bytes *from, size_t size, struct bytes *taken)
{
    if (size > from->size)
        return false;
    *taken = (struct bytes){from->data, size};
    *from = (struct bytes){from->data + size, from->size - size};
    return true;
}

/* Takes a big-endian number of `width` bytes. */
static bool take_number(struct bytes *from, size_t width, size_t *number)
{
    struct bytes digits;
    if (!take(from, width, &digits))
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | digits.data[i];
    return true;
}

/* Takes a field that starts with its own length, written in `width` bytes. */
static bool take_sized(struct bytes *from, size_t width, struct bytes *taken)
{
    size_t size;
    if (!take_number(from, width, &size))
        return false;
    return take(from, size, taken);
}

/* Records, messages, extensions and names all have this form: a type, a length, a body. */
struct item {
    size_t type;
    struct bytes body;
};

static bool take_item(struct bytes *from, size_t type_width, size_t length_width, struct item *item)
{
    if (!take_number(from, type_width, &item->type))
        return false;
    return take_sized(from, length_width, &item->body);
}

static bool names_only(struct bytes extension, const char *expected, char other[HOST_NAME_SIZE])
{
    struct bytes list;
    struct item name;
    if (!take_sized(&extension, 2, &list))
        return false;
    while (list.size) {
        if (!take_item(&list, 1, 2, &name))
            return false;
        if (!name_normalize((const char *)name.body.data, name.body.size, other))
            *other = '\0';
        if (!equal(other, expected))
            return false;
    }
    return true;
}

static bool find_extensions(struct bytes hello, struct bytes *extensions)
{
    /* Of the lengths of the session id, the cipher suites and the compression methods. */
    static const size_t widths[] = {1, 2, 1};
    struct bytes skipped;
    *extensions = (struct bytes){0};
    if (!take(&hello, VERSION_AND_RANDOM, &skipped))
        return false;
    for (size_t i = 0; i < COUNT(widths); i++)
        if (!take_sized(&hello, widths[i], &skipped))
            return false;
    if (hello.size == 0)
        return true;
    return take_sized(&hello, 2, extensions);
}

static enum hello inspect_message(const struct item *message, const char *expected,
                                  char other[HOST_NAME_SIZE])
{
    struct bytes extensions;
    struct item extension;
    if (message->type != CLIENT_HELLO)
        return HELLO_OTHER_HOST;
    if (!find_extensions(message->body, &extensions))
        return HELLO_OTHER_HOST;
    while (extensions.size) {
        if (!take_item(&extensions, 2, 2, &extension))
            return HELLO_OTHER_HOST;
        if (extension.type != EXTENSION_SERVER_NAME)
            continue;
        if (!names_only(extension.body, expected, other))
            return HELLO_OTHER_HOST;
    }
    return HELLO_FINE;
}

/* A command can cut its hello into any number of records, to hide a name from a simpler reader. */
enum hello tls_hello_inspect(const uint8_t *data, size_t size, const char *expected,
                             char other[HOST_NAME_SIZE])
{
    enum { TYPE_AND_VERSION = 3, VERSION_BITS = 16 };
    uint8_t joined[HELLO_MAX];
    size_t used = 0;
    struct bytes stream = {data, size};
    struct item record, message;
    while (take_item(&stream, TYPE_AND_VERSION, 2, &record)) {
        if (record.type >> VERSION_BITS != HANDSHAKE)
            return HELLO_OTHER_HOST;
        memcpy(joined + used, record.body.data, record.body.size);
        used += record.body.size;
        struct bytes handshake = {joined, used};
        if (take_item(&handshake, 1, 3, &message))
            return inspect_message(&message, expected, other);
    }
    return HELLO_INCOMPLETE;
}

/* Servers skip some records before a hello, and some take a hello in a record of any low version.
 */
bool tls_may_begin(const uint8_t *data, size_t size)
{
    if (data[0] < FIRST_RECORD_TYPE || data[0] > LAST_RECORD_TYPE)
        return false;
    if (size == 1 || data[1] == MAJOR_VERSION)
        return true;
    if (data[0] != HANDSHAKE || data[1] >= HIGH_MAJOR_VERSION)
        return false;
    return size <= RECORD_HEADER || data[RECORD_HEADER] == CLIENT_HELLO;
}
