/* Where the calling user's files are. */
#pragma once

#include "common/base/arena.h"

enum user_folder { USER_CACHE, USER_CONFIG, USER_DATA, USER_STATE };

/* $HOME, or else the account's home. NULL if there is neither. */
const char *user_home(struct arena *arena);
/* The home in the account database, whatever $HOME says, or NULL. */
const char *user_account_home(struct arena *arena);
/* The account's name in /etc/passwd, or NULL. */
const char *user_name(struct arena *arena, uid_t uid);
/* libsandbox's folder under one of the XDG base folders, or NULL. It is not created. */
const char *user_folder(struct arena *arena, enum user_folder which);
/* For a path in the home such as "/.cache/x": the XDG variable that moves it, and *below "/x". */
const char *user_moving_variable(const char *in_home, const char **below);

/* Columns of /etc/passwd. /etc/group has its name and its id in the same ones. */
enum account_column { COLUMN_NAME = 0, COLUMN_ID = 2, COLUMN_GROUP = 3, COLUMN_HOME = 5 };

/* The fields of the line of a passwd or group file whose field `column` is `value`, or none. */
strings account_find(struct arena *arena, const char *table, size_t column, const char *value);
