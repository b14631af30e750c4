/* Reads and compares bearer tokens. No error message holds a token. */
#include "tokens.h"

#include "../rpc.h"
#include "common/base/file.h"
#include "common/base/sha256.h"

#include <ctype.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The file may be a pipe, as from a shell's <(...). */
char *secret_read(const char *path)
{
    cleanup_buf struct buf text = {0};
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    if (fd_read_all(fd, &text, MIB - 1) < 0)
        return NULL;
    if (strlen(buf_text(&text)) != text.length) {
        errno = EILSEQ;
        return NULL;
    }
    return must(buf_take(&text));
}

/* A token that is read again keeps its entry. */
static struct token *intern(struct token **tokens, const char *text, size_t length)
{
    for (struct token *token = *tokens; token; token = token->next)
        if (strlen(token->text) == length && memcmp(token->text, text, length) == 0)
            return token;
    struct token *token = must(calloc(1, sizeof *token));
    memcpy(token->text, text, length);
    token->next = *tokens;
    *tokens = token;
    return token;
}

/* A line ends with LF, CR LF or CR. */
static const char *next_line(const char *text)
{
    text += strcspn(text, "\r\n");
    if (*text == '\r')
        text++;
    if (*text == '\n')
        text++;
    return text;
}

/* The length of the line at `text`, without the blanks at its end. */
static size_t trimmed_length(const char *text)
{
    size_t length = strcspn(text, "\r\n");
    while (length && strchr(" \t", text[length - 1]))
        length--;
    return length;
}

static bool is_token(const char *text, size_t length)
{
    if (length < TOKEN_MIN || length > TOKEN_MAX)
        return false;
    for (size_t i = 0; i < length; i++)
        if (!isascii(text[i]) || !isgraph((unsigned char)text[i]))
            return false;
    return true;
}

static bool is_name(const char *name)
{
    static const char plain[] =
        "-.0123456789@ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
    size_t length = strlen(name);
    return length > 0 && length <= CLIENT_NAME_MAX && strspn(name, plain) == length;
}

/* Reads the words that follow a token. Returns whether they are valid. */
static bool take_settings(char *words, char name[CLIENT_NAME_MAX + 1], struct buf *ports)
{
    char *rest = NULL;
    for (char *word = strtok_r(words, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        if (*word == '#')
            break;
        const char *given = after(word, "name=");
        const char *port = after(word, "publish=");
        if (given && is_name(given) && !*name)
            snprintf(name, CLIENT_NAME_MAX + 1, "%s", given);
        else if (port && *port)
            buf_printf(ports, "%s%s", ports->length ? " " : "", port);
        else
            return false;
    }
    return true;
}

/* A name from the hash stays the same when the line moves, and does not give the token away. */
static bool name_after_hash(const char *text, size_t length, char name[CLIENT_NAME_MAX + 1])
{
    char hash[SHA256_HEX_SIZE];
    if (sha256_of(text, length, hash) < 0)
        return false;
    snprintf(name, CLIENT_NAME_MAX + 1, "token-%.12s", hash);
    return true;
}

/* Returns NULL, or what is wrong. With NULL for `tokens`, it only checks. */
static const char *take_line(const char *start, size_t length, size_t line, struct token **tokens)
{
    cleanup_free char *text = must(strndup(start, length));
    cleanup_buf struct buf ports = {0};
    char name[CLIENT_NAME_MAX + 1] = "";
    length = strcspn(text, " \t");
    if (!is_token(text, length))
        return "a token is 16 to 512 visible ASCII characters (make one with: openssl rand -hex "
               "32)";
    if (!take_settings(text + length, name, &ports))
        return "after a token there may be name=NAME, of up to 40 letters, digits or -.@_, and "
               "publish=[ADDR:]PORT:PORT";
    bool has_given_name = *name != '\0';
    if (!has_given_name && !name_after_hash(text, length, name))
        return "the library Nettle is needed to name this token (add name=NAME)";
    if (!tokens)
        return NULL;
    struct token *token = intern(tokens, text, length);
    token->line = line;
    memcpy(token->name, name, sizeof name);
    token->has_given_name = has_given_name;
    free(token->ports);
    token->ports = must(buf_take(&ports));
    return NULL;
}

/* Returns NULL, or what is wrong, to free. With NULL for `tokens`, it only checks. */
static char *take_lines(const char *text, struct token **tokens, const char *path)
{
    if (after(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    for (size_t line = 1; *text; line++) {
        const char *start = text + strspn(text, " \t");
        size_t length = trimmed_length(start);
        text = next_line(text);
        if (length == 0 || *start == '#')
            continue;
        const char *problem = take_line(start, length, line, tokens);
        if (problem)
            return format("%s, line %zu: %s", path, line, problem);
    }
    return NULL;
}

void tokens_revoke(struct token *tokens)
{
    for (; tokens; tokens = tokens->next)
        tokens->line = 0;
}

bool tokens_any(const struct token *tokens)
{
    for (; tokens; tokens = tokens->next)
        if (tokens->line)
            return true;
    return false;
}

char *tokens_load(struct token **tokens, const char *path)
{
    cleanup_free char *text = secret_read(path);
    if (!text) {
        tokens_revoke(*tokens);
        return format("cannot read %s: %s (check --token-file; it must be UTF-8)", path,
                      strerror(errno));
    }
    char *problem = take_lines(text, NULL, path);
    if (problem)
        return problem;
    tokens_revoke(*tokens);
    free(take_lines(text, tokens, path));
    if (!tokens_any(*tokens))
        return format("%s holds no token (add one a line)", path);
    return NULL;
}

const struct token *tokens_find(const struct token *tokens, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    char given[TOKEN_MAX + 1] = "";
    const struct token *found = NULL;
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return NULL;
    authorization += strlen(scheme);
    memcpy(given, authorization, strnlen(authorization, sizeof given));
    /* Every byte of every token is compared, so that timing cannot reveal a matching prefix. */
    for (const struct token *token = tokens; token; token = token->next) {
        volatile char difference = 0;
        for (size_t i = 0; i < sizeof given; i++)
            difference = (char)(difference | (given[i] ^ token->text[i]));
        if (!difference && token->line)
            found = token;
    }
    return found;
}

void tokens_free(struct token *tokens)
{
    while (tokens) {
        struct token *next = tokens->next;
        free(tokens->ports);
        free(tokens);
        tokens = next;
    }
}
