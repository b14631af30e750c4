/* Keeps open requests in a list, for their order, and in a tree, to find them. */
#include "open_requests.h"

#include <search.h>

static int compare(const void *one, const void *other)
{
    const struct pending_request *first = one;
    const struct pending_request *second = other;
    return strcmp(first->id, second->id);
}

static char *spelling(json_object *id)
{
    return must((void *)json_object_to_json_string_ext(id, JSON_C_TO_STRING_PLAIN));
}

static struct pending_request *find(const struct open_requests *open, json_object *id)
{
    struct pending_request wanted = {.id = spelling(id)};
    struct pending_request **found = tfind(&wanted, &open->by_id, compare);
    if (!found)
        return NULL;
    return *found;
}

void requests_open(struct open_requests *open, json_object *id, bool initializes)
{
    struct pending_request *request = find(open, id);
    if (!request) {
        request = must(malloc(sizeof *request));
        *request =
            (struct pending_request){.previous = open->last, .id = must(strdup(spelling(id)))};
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

static void close_one(struct open_requests *open, struct pending_request *request)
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
    if (!id)
        return false;
    struct pending_request *request = find(open, id);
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
