/* Keeps open requests in a list, for their order, and in a tree, to find them. */
#include "open_requests.h"

#include <search.h>

static int compare(const void *one, const void *other)
{
    return strcmp(((const struct open_request *)one)->id, ((const struct open_request *)other)->id);
}

static char *spelling(json_object *id)
{
    return must((void *)json_object_to_json_string_ext(id, JSON_C_TO_STRING_PLAIN));
}

static struct open_request *find(const struct open_requests *open, json_object *id)
{
    struct open_request wanted = {.id = spelling(id)};
    struct open_request **found = tfind(&wanted, &open->by_id, compare);
    return found ? *found : NULL;
}

void requests_open(struct open_requests *open, json_object *id, bool initializes)
{
    struct open_request *request = find(open, id);
    if (!request) {
        request = must(malloc(sizeof *request));
        *request = (struct open_request){.previous = open->last, .id = must(strdup(spelling(id)))};
        must(tsearch(request, &open->by_id, compare));
        if (open->last)
            open->last->next = request;
        else
            open->first = request;
        open->last = request;
    }
    request->initializes = initializes;
    request->copies++;
    open->count++;
}

static void close_one(struct open_requests *open, struct open_request *request)
{
    open->count--;
    request->copies--;
    if (request->copies)
        return;
    tdelete(request, &open->by_id, compare);
    if (request->previous)
        request->previous->next = request->next;
    else
        open->first = request->next;
    if (request->next)
        request->next->previous = request->previous;
    else
        open->last = request->previous;
    free(request->id);
    free(request);
}

bool requests_close(struct open_requests *open, json_object *id, bool *initializes)
{
    struct open_request *request = id ? find(open, id) : NULL;
    if (!request)
        return false;
    *initializes = request->initializes;
    close_one(open, request);
    return true;
}

json_object *requests_take_oldest(struct open_requests *open)
{
    if (!open->first)
        return NULL;
    json_object *id = must(json_tokener_parse(open->first->id));
    close_one(open, open->first);
    return id;
}
