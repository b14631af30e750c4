/* Finds credentials in a file or folder that sbx has no list for. */
#pragma once

#include "common/base/arena.h"

/*
 * Lists what, at or below the real `path`, is private, is named like a credential or has one in its
 * text. It passes over source code. Returns false if there is too much to look through.
 */
bool login_signs_find(struct arena *arena, const char *path, strings *found);
