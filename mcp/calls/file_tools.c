/* The calls of read_file, write_file and edit_file. Each becomes a task, like a command. */
#include "calls.h"

#include "common/base/base64.h"

#include <ctype.h>
#include <strings.h>

#define FILE_TIMEOUT (60 * SECOND)

/* Takes the references in `parts`, and the request unless it returns what is wrong. */
static char *add_file_task(struct mcp_server *server, struct request *request,
                           json_object *arguments, enum task_kind kind, struct command_parts parts)
{
    const char *path = NULL;
    const char *handle = NULL;
    struct session *session = NULL;
    char *problem = argument_required(arguments, "path", &path);
    if (!problem && !*path)
        problem = format("'path' must not be empty.");
    if (!problem)
        problem = argument_text(arguments, "session", &handle);
    if (problem || !sessions_choose(server, request, handle, &session)) {
        command_parts_free(&parts);
        return problem;
    }
    struct task *task = task_new(request);
    task->parts = parts;
    task->parts.path = json_object_get(json_member(arguments, "path"));
    task->kind = kind;
    task->session = session;
    task->weight += command_weight(&task->parts);
    task->timeout = smaller(FILE_TIMEOUT, longest_wait(server));
    schedule_add(server, task);
    return NULL;
}

char *read_file(struct mcp_server *server, struct request *request, json_object *arguments,
                json_object *meta)
{
    (void)meta;
    struct command_parts parts = {0};
    char *problem = argument_count(arguments, "offset", &parts.first);
    if (!problem)
        problem = argument_count(arguments, "limit", &parts.count);
    if (problem)
        return problem;
    return add_file_task(server, request, arguments, KIND_READ_FILE, parts);
}

/* Programs print base64 in lines. */
static char *decode_content(json_object *content, json_object **bytes)
{
    cleanup_error sbx_error *error = NULL;
    cleanup_buf struct buf decoded = {0};
    const char *text = json_object_get_string(content);
    size_t length = (size_t)json_object_get_string_len(content);
    cleanup_free char *joined = must(malloc(length + 1));
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (!isspace((unsigned char)text[i]))
            joined[kept++] = text[i];
    if (base64_decode(joined, kept, &decoded, &error) < 0)
        return format("'content': %s.", error_message(error));
    /* One letter is not even a byte, so the text was cut short. */
    if (kept % 4 == 1)
        return format("'content': the text is not base64.");
    *bytes = must(json_object_new_string_len(buf_text(&decoded), (int)decoded.length));
    return NULL;
}

static char *read_content(json_object *arguments, json_object **bytes)
{
    const char *encoding = "utf-8";
    json_object *content = json_member(arguments, "content");
    if (!json_object_is_type(content, json_type_string))
        return format("'content' is required, and must be a string.");
    char *problem = argument_text(arguments, "encoding", &encoding);
    if (problem)
        return problem;
    if (strcasecmp(encoding, "base64") == 0)
        return decode_content(content, bytes);
    bool is_text = strcasecmp(encoding, "utf-8") == 0 || strcasecmp(encoding, "utf8") == 0;
    if (!is_text && *encoding)
        return format("'encoding' must be utf-8 or base64.");
    *bytes = json_object_get(content);
    return NULL;
}

char *write_file(struct mcp_server *server, struct request *request, json_object *arguments,
                 json_object *meta)
{
    (void)meta;
    struct command_parts parts = {0};
    char *problem = read_content(arguments, &parts.input);
    if (problem)
        return problem;
    return add_file_task(server, request, arguments, KIND_WRITE_FILE, parts);
}

char *edit_file(struct mcp_server *server, struct request *request, json_object *arguments,
                json_object *meta)
{
    (void)meta;
    const char *text = NULL;
    char *problem = argument_required(arguments, "old_text", &text);
    if (!problem)
        problem = argument_required(arguments, "new_text", &text);
    if (problem)
        return problem;
    struct command_parts parts = {.old_text = json_object_get(json_member(arguments, "old_text")),
                                  .input = json_object_get(json_member(arguments, "new_text"))};
    return add_file_task(server, request, arguments, KIND_EDIT_FILE, parts);
}
