/* Sends each request's answer, alone or as part of its batch. */
#include "request.h"

struct request request_open(struct peer *peer, json_object *id, struct batch *batch)
{
    peer->open++;
    return (struct request){peer, rpc_is_id(id) ? json_object_get(id) : NULL, peer->revision,
                            batch};
}

void batch_leave(struct peer *peer, struct batch *batch)
{
    if (--batch->waiting)
        return;
    if (json_length(batch->responses))
        rpc_send(&peer->out, batch->responses);
    else
        json_object_put(batch->responses);
    free(batch);
}

void answer_with(struct request *request, json_object *response)
{
    if (response && request->batch)
        put(request->batch->responses, NULL, response);
    else if (response)
        rpc_send(&request->peer->out, response);
    if (request->batch)
        batch_leave(request->peer, request->batch);
    if (request->peer)
        request->peer->open--;
    json_object_put(request->id);
    *request = (struct request){0};
}

void answer(struct request *request, json_object *result)
{
    if (request->revision >= REV_2026_07_28) {
        put_text(result, "resultType", "complete");
        put_identity(put_object(result, "_meta"), META_PREFIX "serverInfo", request->revision);
    }
    answer_with(request, rpc_result(request->id, result));
}

void request_refuse(struct request *request, int code, const char *message)
{
    json_object *response = rpc_error(request->id, code, message, NULL);
    request->peer->refusal = code;
    /* JSON-RPC writes an unknown id as null. From 2025-11-25 on, MCP leaves it out. */
    if (!request->id && (request->peer->met_stateless ||
                         (request->peer->initialized && request->peer->revision >= REV_2025_11_25)))
        json_object_object_del(response, "id");
    answer_with(request, response);
}

bool request_matches(const struct request *request, const struct peer *peer, json_object *id)
{
    if (!request->id)
        return false;
    if (!id)
        return request->peer == peer;
    if (!json_object_equal(request->id, id))
        return false;
    bool same_conversation = *peer->conversation && request->peer->owner == peer->owner &&
                             equal(request->peer->conversation, peer->conversation);
    return request->peer == peer || same_conversation;
}
