/* A file of the host may appear at several paths inside. These find them all, to hide it. */
#pragma once

#include "caller/plan/planner.h"
#include "common/host/route.h"

/* The host's path behind a path inside, or NULL. */
const char *path_behind(struct planner *planner, const char *path);

/* Hides a relative glob in the host's `folder`, wherever a mount shows a match. */
int hide_in_host_folder(struct planner *planner, const char *folder, const char *pattern);
/* The same for the folder that `route` leads to. */
int hide_along_route(struct planner *planner, const struct route *route, const char *pattern);
/* If the host's `path` is a link, adds to `hidden` each path inside that shows what it leads to. */
void hide_link_target(struct arena *arena, const struct plan *plan, const char *path,
                      strings *hidden);

/* Refuses a route to something hidden that a folder in the sandbox's view has blocked. */
int check_route(struct planner *planner, const struct route *route);
/* Adds a glob's matches on the host, those that cannot be seen, and their backups. */
int find_on_host(struct planner *planner, const char *pattern, strings *found);
