/* Keeps a bounded list of requests for the audit log. */
#include "keeper/network/request_log.h"

#include "common/network/request_rules.h"

enum { REQUESTS_MAX = 20000 };

void request_log_add(struct request_log *log, const struct relay_request *request)
{
    bool was_refused = request->verdict != REQUEST_ALLOWED;
    bool is_update = request->status && !was_refused;
    for (size_t i = log->list.count; is_update && i > 0; i--) {
        if (log->list.items[i - 1].id == request->id) {
            log->list.items[i - 1].status = request->status;
            return;
        }
    }
    if (log->list.count == REQUESTS_MAX) {
        if (!is_update)
            log->unlisted++;
        return;
    }
    struct arena *arena = &log->arena;
    *vec_push(arena, &log->list) =
        (struct logged_request){.id = request->id,
                                .host = arena_copy(arena, request->host),
                                .method = arena_copy(arena, request->method),
                                .path = arena_copy(arena, request->path),
                                .secrets = arena_copy(arena, request->secrets),
                                .port = request->port,
                                .status = request->status,
                                .was_refused = was_refused};
}

void request_log_move(struct request_log *log, struct arena *arena, struct result *result)
{
    each (request, log->list) {
        struct logged_request copy = *request;
        copy.host = arena_copy(arena, request->host);
        copy.method = arena_copy(arena, request->method);
        copy.path = arena_copy(arena, request->path);
        copy.secrets = arena_copy(arena, request->secrets);
        *vec_push(arena, &result->requests) = copy;
    }
    if (log->arena.failed)
        arena->failed = true;
    if (log->unlisted)
        strings_add(arena, &result->degraded,
                    arena_printf(arena, "requests: %ju more are not listed in the audit log",
                                 (uintmax_t)log->unlisted));
    arena_free(&log->arena);
    *log = (struct request_log){0};
}
