/* Bearer tokens. An entry lasts as long as the server, so a request can point to one. */
#pragma once

#include "../server_clients.h"

enum { TOKEN_MIN = 16, TOKEN_MAX = 512 };

struct token {
    struct token *next;
    char text[TOKEN_MAX + 1];
    size_t line;                    /* Its line in the file, or 0 once it is revoked. */
    char name[CLIENT_NAME_MAX + 1]; /* As given, or else made from a hash of the text. */
    bool has_given_name;
    char *ports;           /* Its values of publish=, with spaces between. */
    struct client *client; /* Set by admission_update. */
};

/*
 * Returns NULL, or what is wrong, to free. A file with a bad line leaves the earlier tokens in
 * force. One that has no token or cannot be read leaves none, since that is how they are revoked.
 */
char *tokens_load(struct token **tokens, const char *path);
void tokens_revoke(struct token *tokens);
bool tokens_any(const struct token *tokens);
/* The token in an Authorization header, or NULL. Its time does not depend on any token's text. */
const struct token *tokens_find(const struct token *tokens, const char *authorization);
void tokens_free(struct token *tokens);
/* A small file whole, to free, or NULL with errno. */
char *secret_read(const char *path);
