/* Makes, reads and writes the copies that are mounted over protected files. */
#include "common/base/file.h"
#include "keeper/protect/protect_parts.h"
#include "keeper/stopped_paths.h"

struct stand_in_name {
    char text[16];
};

static struct stand_in_name name_of(const struct watched *file)
{
    struct stand_in_name name;
    snprintf(name.text, sizeof name.text, "%u", file->stand_in);
    return name;
}

/* The tmpfs takes only owners that the sandbox knows, and root is none of them. */
int stand_in_write(const struct protector *protector, const struct watched *file,
                   const snapshot *have, const snapshot *want)
{
    const struct identity *identity = &protector->plan->identity;
    if (snapshots_equal(have, want))
        return 0;
    act_as_command(identity);
    int result =
        snapshot_write(protector->stand_ins, name_of(file).text, have, want, WRITE_STAND_IN);
    act_as_keeper(identity);
    return result;
}

int stand_in_read(const struct protector *protector, const struct watched *file,
                  struct snapshot_reader *reader, snapshot *out)
{
    return snapshot_read(reader, protector->stand_ins, name_of(file).text, out);
}

void stand_in_drop(const struct protector *protector, struct watched *file)
{
    int saved = errno;
    if (file->stand_in)
        (void)remove_tree(protector->stand_ins, name_of(file).text);
    file->stand_in = 0;
    errno = saved;
}

int stand_in_create(struct protector *protector, struct watched *file, const snapshot *content)
{
    protector->last_stand_in++;
    file->stand_in = protector->last_stand_in;
    if (stand_in_write(protector, file, &(snapshot){0}, content) == 0)
        return 0;
    stand_in_drop(protector, file);
    return -1;
}
