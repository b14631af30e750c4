/* The sentences for refused requests. The command chose the path and the ref. */
#include "common/network/request_words.h"

#include "common/network/request_rules.h"

static const char harmless[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/@%+:=,?";

void request_word_copy(char *field, size_t size, const char *text, size_t length)
{
    size_t kept = smaller(length, size - 1);
    memset(field, 0, size);
    for (size_t i = 0; i < kept; i++) {
        field[i] = text[i];
        if (!text[i] || !strchr(harmless, text[i]))
            field[i] = '?';
    }
    if (kept < length)
        field[kept - 1] = '?';
}

bool request_word_is_valid(const char *field, size_t size)
{
    return memchr(field, '\0', size) && field[strspn(field, harmless)] == '\0';
}

static const char *authority_of(struct arena *arena, const struct relay_request *request)
{
    const char *host = request->host;
    if (strchr(host, ':'))
        host = arena_printf(arena, "[%s]", host);
    if (request->port == (request->over_tls ? HTTPS_PORT : HTTP_PORT))
        return host;
    return arena_printf(arena, "%s:%u", host, request->port);
}

/* With a byte replaced, the option would allow something else than was asked for. */
static const char *whole_or(const char *word, const char *name)
{
    if (!*word || strchr(word, '?'))
        return name;
    return word;
}

static const char *push_option(struct arena *arena, const struct relay_request *request)
{
    const char *path = request->path;
    for (const char *const *end = WORDS("/info/refs", "/git-receive-pack", ".git"); *end; end++)
        if (ends_with(path, *end))
            path = arena_slice(arena, path, strlen(path) - strlen(*end));
    const char *ref = text_or(after(request->ref, "refs/heads/"), request->ref);
    return arena_printf(arena, "--allow-push '%s%s:%s'", authority_of(arena, request),
                        whole_or(path, "/REPOSITORY"), whole_or(ref, "BRANCH"));
}

const char *trouble_words(enum proxy_trouble kind)
{
    if (kind == TROUBLE_BAD_CERTIFICATE)
        return "has a certificate that your roots do not vouch for, so it was sent nothing (for a "
               "private authority, set SSL_CERT_FILE where you start sbx)";
    if (kind == TROUBLE_NOT_FILLED)
        return "was sent a placeholder as it is (a --secret is filled in only in a header, over "
               "HTTPS, for its own hosts)";
    if (kind == TROUBLE_NO_TLS)
        return "did not complete a TLS handshake, so it was sent nothing";
    if (kind == TROUBLE_NOT_TRUSTED)
        return "is reached through sbx's own certificate, which a program did not accept (have it "
               "trust $SSL_CERT_FILE; one that pins certificates needs a plain --allow-host)";
    return "sent a response that sbx cannot read or search for secrets, so it was held back";
}

const char *request_refusal_words(struct arena *arena, const struct relay_request *request)
{
    switch (request->verdict) {
    case REQUEST_FETCH_NOT_LISTED:
        return arena_printf(arena, "no rule allows this fetch; allow it with --allow-host %s:ro",
                            authority_of(arena, request));
    case REQUEST_NOT_LISTED:
        return arena_printf(
            arena, "no rule allows this request; allow it with --allow-http '%s %s://%s%s'",
            request->method, request->over_tls ? "https" : "http", authority_of(arena, request),
            whole_or(request->path, "/PATH"));
    case REQUEST_PUSH_NOT_LISTED:
    case REQUEST_REF_NOT_LISTED:
        return arena_printf(arena, "no rule allows this push; allow it with %s",
                            push_option(arena, request));
    case REQUEST_DELETES_REF:
        return "--allow-push never lets a ref be deleted; delete it outside the sandbox";
    case REQUEST_PUSH_UNREADABLE:
        return "--allow-push takes only a push that plainly names its refs, with no signature and "
               "no push option";
    case REQUEST_PATH_AMBIGUOUS:
        return "servers read such a path in more than one way, so it passes no --allow-http or "
               ":ro; "
               "a plain --allow-host takes any path";
    case REQUEST_OVERRIDES:
        return "the request names a second method or path, so it passes no --allow-http or :ro";
    default:
        return "a host with --secret, --allow-http, --allow-push or :ro takes only HTTP/1 that can "
               "be read in one way; anything else needs a plain --allow-host";
    }
}
