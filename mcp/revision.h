/* The revisions of MCP that the server speaks. */
#pragma once

#include "rpc.h"

#define META_PREFIX "io.modelcontextprotocol/"

enum revision { REV_2024_11_05, REV_2025_03_26, REV_2025_06_18, REV_2025_11_25, REV_2026_07_28 };

/* Later revisions are stateless: they have no `initialize`, and each request names its revision. */
#define NEWEST_HANDSHAKE REV_2025_11_25

/* The revision of this name, or -1. */
int revision_find(const char *name);
const char *revision_name(enum revision revision);
/* Adds the list of all revisions, with the newest first. */
void put_revisions(json_object *object, const char *key);
/* Adds the server's name and version, in the form that `revision` has for them. */
void put_identity(json_object *object, const char *key, enum revision revision);
/* The response to a request that names an unknown revision. */
json_object *revision_unsupported(json_object *id, const char *version);
