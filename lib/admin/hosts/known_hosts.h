/* The MCP hosts that `setup` knows, and how they differ. */
#pragma once

#include "admin/hosts/document.h"

/* How a host lets its configuration refer to variables. */
enum reference_syntax {
    REFERENCES_NONE,
    REFERENCES_EDITOR,   /* ${workspaceFolder}, ${userHome}, ${env:NAME} and ${input:NAME} */
    REFERENCES_BRACES,   /* ${NAME} and ${NAME:-DEFAULT} */
    REFERENCES_SHELL,    /* The same, and $NAME */
    REFERENCES_OPENCODE, /* {env:NAME} and {file:PATH} */
};

/* Which of the host's own variables a server gets, besides HOME, PATH and the like. */
enum inheritance {
    INHERITS_ALL,
    INHERITS_NONE,
    INHERITS_LISTED,   /* Those in the entry's "env_vars". */
    INHERITS_HARMLESS, /* All but those that look like secrets, unless the entry names them. */
};

enum shell_setting { SHELL_NONE, SHELL_BY_VARIABLE, SHELL_BY_SETTING, SHELL_BY_PATH };

struct mcp_host {
    const char *name;
    /* The user's `file` lies under the folder that `variable` names, or else under ~/`folder`. */
    const char *variable;
    const char *folder;
    const char *file;
    const char *project_file;
    const char *other_ending; /* If the file exists with this after its name, that one is used. */
    const struct document_format *format;
    const char *section; /* The key that holds the servers. */
    const char *server;  /* The name that sbx-mcp gets there. */
    /* The key of the user's file that holds a `section` for each project, or NULL. */
    const char *projects_key;

    bool command_is_list; /* "command" has all the words, and there is no "args". */
    const char *variables_key;
    enum reference_syntax references;
    enum inheritance inheritance;
    bool shows_json;         /* Its model would get structuredContent, in place of the text. */
    const char *needs;       /* A JSON object of further keys for sbx-mcp's own entry, or NULL. */
    const char *timeout_key; /* How long a call may take, or NULL. */
    int timeout_units;       /* How many of that key's units make a second. */
    const char *startup_key; /* How many seconds a start may take, or NULL. */
    enum shell_setting shell;

    /* Sentences for the user. The last two may be NULL. */
    const char *own_shell;
    const char *own_tools;
    const char *trust;
    const char *headless;
};

const struct mcp_host *known_host(const char *name, sbx_error **err);
/* The user's file, or that of the project in `folder` if that is not NULL. It need not exist. */
const char *known_host_file(struct arena *arena, const struct mcp_host *host, const char *folder,
                            sbx_error **err);
