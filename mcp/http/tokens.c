/* Reads and compares bearer tokens. No error message holds a token. */
#include "tokens.h"

#include "../rpc.h"
#include "common/base/file.h"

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

/* A token that is read again keeps its entry, and so keeps its sessions. */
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
        if (!is_token(start, length))
            return format("%s, line %zu: a token is %d to %d visible ASCII characters (make one "
                          "with: openssl rand -hex 32)",
                          path, line, TOKEN_MIN, TOKEN_MAX);
        if (tokens)
            intern(tokens, start, length)->line = line;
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
        free(tokens);
        tokens = next;
    }
}
