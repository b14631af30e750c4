/* Sends each request's answer, alone or as part of its batch. */
#include "request.h"

struct request request_open(struct peer *peer, json_object *id, struct batch *batch)
{
    struct request request = {.peer = peer, .revision = peer->revision, .batch = batch};
    if (rpc_is_id(id))
        request.id = json_object_get(id);
    if (batch)
        batch->waiting++;
    peer->open++;
    return request;
}

struct batch *batch_new(void)
{
    struct batch *batch = must(malloc(sizeof *batch));
    *batch = (struct batch){.responses = must(json_object_new_array()), .waiting = 1};
    return batch;
}

void batch_leave(struct peer *peer, struct batch *batch)
{
    batch->waiting--;
    if (batch->waiting)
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

/* JSON-RPC writes an unknown id as null. From 2025-11-25 on, MCP leaves it out. */
static bool omits_unknown_id(const struct peer *peer)
{
    if (peer->stateless)
        return true;
    return peer->initialized && peer->revision >= REV_2025_11_25;
}

void request_refuse(struct request *request, int code, const char *message)
{
    json_object *response = rpc_error(request->id, code, message, NULL);
    request->peer->refusal = code;
    if (!request->id && omits_unknown_id(request->peer))
        json_object_object_del(response, "id");
    answer_with(request, response);
}

/* The owner must match too, or a client could name another's conversation and cancel its calls. */
static bool in_same_conversation(const struct peer *one, const struct peer *other)
{
    if (one == other)
        return true;
    if (one->owner != other->owner)
        return false;
    return *one->conversation && equal(one->conversation, other->conversation);
}

bool request_matches(const struct request *request, const struct peer *peer, json_object *id)
{
    if (!request->id)
        return false;
    if (!id)
        return request->peer == peer;
    if (!json_object_equal(request->id, id))
        return false;
    return in_same_conversation(peer, request->peer);
}
