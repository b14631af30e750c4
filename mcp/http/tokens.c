/* Reads and compares tokens. No message holds one. */
#include "tokens.h"

#include "../rpc.h"
#include "common/base/file.h"

#include <strings.h>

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

static struct token *intern(struct token **tokens, const char *text, size_t length)
{
    for (struct token *token = *tokens; token; token = token->next)
        if (strlen(token->text) == length && memcmp(token->text, text, length) == 0)
            return token;
    struct token *token = must(calloc(1, sizeof *token));
    memcpy(token->text, text, length);
    token->next = *tokens;
    return *tokens = token;
}

/* With no `tokens`, it only checks. */
static char *take_lines(const char *text, struct token **tokens, const char *path)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (size_t line = 1; *text; line++) {
        const char *start = text + strspn(text, " \t"), *end = start;
        while (*end > ' ' && *end < 0x7f)
            end++;
        size_t length = (size_t)(end - start);
        text += strcspn(text, "\r\n");
        bool alone = end + strspn(end, " \t") == text;
        text += *text == '\r';
        text += *text == '\n';
        if (*start == '#' || (!length && alone))
            continue;
        if (!alone || length < TOKEN_MIN || length > TOKEN_MAX)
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
    while (tokens && !tokens->line)
        tokens = tokens->next;
    return tokens != NULL;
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
    return tokens_any(*tokens) ? NULL : format("%s holds no token (add one a line)", path);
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
    for (struct token *next; tokens; tokens = next) {
        next = tokens->next;
        free(tokens);
    }
}
