/* Finds the work that cow runs have left for a workspace. What cannot be read is passed over. */
#include "changes_elsewhere.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/user.h"
#include "common/plan/layer_names.h"

/* caller/changes/changes.h has the format. */
#define CHANGES_DESCRIPTION "changes.json"

static bool has_changes_for(struct arena *arena, const char *changes, const char *workspace)
{
    cleanup_json json_object *description =
        json_load(path_join(arena, changes, CHANGES_DESCRIPTION), NULL);
    if (!equal(json_text(json_member(description, "workspace")), workspace))
        return false;
    cleanup_dir DIR *upper =
        dir_open(AT_FDCWD, path_join(arena, changes, layer_names(LAYER_WORKSPACE).upper));
    return upper && dir_next(upper);
}

void tell_of_changes_elsewhere(const char *folder)
{
    cleanup_arena struct arena arena = {0};
    strings names = {0};
    const char *workspace = path_real(&arena, folder);
    const char *state = user_folder(&arena, USER_STATE);
    if (!workspace || !state)
        return;
    const char *all = path_join(&arena, state, "changes");
    if (dir_names(&arena, AT_FDCWD, all, &names) < 0)
        return;
    each (name, names) {
        const char *changes = path_join(&arena, all, *name);
        if (has_changes_for(&arena, changes, workspace))
            fprintf(stderr,
                    "sbx-ctl: a cow run keeps changes to this workspace in %s (give that folder "
                    "to sbx-ctl)\n",
                    quote_word(&arena, changes));
    }
}
