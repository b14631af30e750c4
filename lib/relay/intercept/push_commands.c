/* Reads git's pkt-lines: four hexadecimal digits for the length, then "OLD NEW REF". */
#include "relay/intercept/push_commands.h"

#include "common/base/text.h"

#define HEX "0123456789abcdef"
enum { LENGTH_DIGITS = 4, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

/* The length of the object's name that `text` starts with, or 0. */
static size_t name_length(const char *text)
{
    size_t length = strspn(text, HEX);
    if (length == SHA1_DIGITS || length == SHA256_DIGITS)
        return length;
    return 0;
}

/* By git's own rules, so that no server takes it for another ref than the pattern did. */
static bool is_plain_ref(const char *ref)
{
    for (const char *byte = ref; *byte; byte++)
        if ((unsigned char)*byte <= ' ' || strchr("\x7f~^:?*[\\", *byte))
            return false;
    for (const char *const *part = WORDS("..", "//", "/.", "@{"); *part; part++)
        if (strstr(ref, *part))
            return false;
    return after(ref, "refs/") && !ends_with(ref, "/") && utf8_valid(ref, strlen(ref));
}

static enum request_verdict judge_line(const request_rules *rules,
                                       const struct request_facts *request, const char *data,
                                       size_t size, struct buf *refused)
{
    cleanup_arena struct arena arena = {0};
    if (size && data[size - 1] == '\n')
        size--;
    /* With an option, a server may do more than move the ref: GitLab can merge it. */
    const char *capabilities = memchr(data, '\0', size);
    if (capabilities && memmem(capabilities, size - (size_t)(capabilities - data), "push-options",
                               strlen("push-options")))
        return REQUEST_PUSH_UNREADABLE;
    const char *line = arena_slice(&arena, data, strnlen(data, size));
    const char *shallow = after(line, "shallow ");
    if (shallow)
        return name_length(shallow) == strlen(shallow) ? REQUEST_ALLOWED : REQUEST_PUSH_UNREADABLE;
    size_t digits = name_length(line);
    if (!digits || line[digits] != ' ')
        return REQUEST_PUSH_UNREADABLE;
    const char *new_name = line + digits + 1;
    if (name_length(new_name) != digits || new_name[digits] != ' ')
        return REQUEST_PUSH_UNREADABLE;
    const char *ref = new_name + digits + 1;
    if (!is_plain_ref(ref))
        return REQUEST_PUSH_UNREADABLE;
    if (strspn(new_name, "0") >= SHA1_DIGITS)
        return REQUEST_DELETES_REF;
    if (request_rules_allow_ref(rules, request, ref))
        return REQUEST_ALLOWED;
    buf_puts(refused, ref);
    return REQUEST_REF_NOT_LISTED;
}

enum request_verdict push_judge(const request_rules *rules, const struct request_facts *request,
                                const struct buf *body, size_t *checked, struct buf *ref)
{
    while (body->length - *checked >= LENGTH_DIGITS) {
        const char *packet = body->data + *checked;
        char digits[LENGTH_DIGITS + 1] = {0};
        memcpy(digits, packet, LENGTH_DIGITS);
        size_t size = strtoul(digits, NULL, 16);
        if (strspn(digits, HEX) != LENGTH_DIGITS || (size > 0 && size <= LENGTH_DIGITS))
            return REQUEST_PUSH_UNREADABLE;
        if (size == 0)
            return REQUEST_ALLOWED;
        if (size > body->length - *checked)
            break;
        enum request_verdict verdict =
            judge_line(rules, request, packet + LENGTH_DIGITS, size - LENGTH_DIGITS, ref);
        if (verdict != REQUEST_ALLOWED)
            return verdict;
        *checked += size;
    }
    return REQUEST_NEEDS_REFS;
}
