/* Docker's ways to ask for a mount: --mount, and the names and labels of --volume. */
#pragma once

#include "caller/policy/options.h"

/* The value of --volume or --tmpfs that a value of --mount stands for. */
struct plain_mount {
    const char *option;
    const char *value;
};

int mount_translate(struct arena *arena, const char *value, struct plain_mount *plain,
                    sbx_error **err);

/* Reads what follows "SRC:DST:", such as "ro,z". */
int volume_read_labels(struct arena *arena, const char *labels, struct volume *volume,
                       sbx_error **err);

/* Whether Docker would take `text` for a volume's name. It then has no slash, and is not "..". */
bool is_volume_name(const char *text);
/* The folder that holds the named volume, or NULL if the user has no home. */
const char *volume_folder(struct arena *arena, const char *name);
