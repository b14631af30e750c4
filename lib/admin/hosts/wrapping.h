/* Works out the options under which a registered server starts inside sbx-mcp. */
#pragma once

#include "admin/hosts/server_arguments.h"
#include "admin/hosts/server_entry.h"

struct wrapping {
    struct arena *arena;
    const struct server_entry *entry;
    struct server_arguments *arguments; /* The user's options are there already. */
    const char *file;                   /* The host's, which has the entry. */
    const char *home;                   /* A folder that this server may keep. */
    bool is_checked;                    /* The entry will be tried, here and now. */
    struct buf *notes;
    sbx_error **err;

    strings command;     /* What follows "--", as it is written. */
    strings expanded;    /* The same, as the host would fill it in. */
    strings environment; /* With which the host would start it. */
    strings variables;   /* The names of those that are meant for the server. */
};

/* wrapping.c: adds the options, "--" and the command to the arguments. */
int wrapping_add(struct wrapping *wrapping);

/* wrapped_container.c: turns `docker run` into options, and leaves the image's command. */
int wrapping_add_container(struct wrapping *wrapping);
/* wrapped_files.c: shows the program, and the files that the entry names. */
int wrapping_add_files(struct wrapping *wrapping);
/* wrapped_packages.c: gives npx and uvx their registry, and a home to keep the download in. */
int wrapping_add_registry(struct wrapping *wrapping);
/* wrapped_variables.c: passes each variable on, as a secret if its host is known. */
int wrapping_add_variables(struct wrapping *wrapping);

static inline int wrapping_option(struct wrapping *wrapping, const char *name, const char *value)
{
    return server_arguments_add(wrapping->arguments, name, value, wrapping->err);
}
