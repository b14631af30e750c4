/*
 * Reaches the live mount of a changes folder, from its owner or from another process of the user.
 *
 * The mount lies in namespaces that its owner holds by descriptor. The link `mounted` says
 * "PID USER MOUNT INODE": the owner, its two descriptors (the first is -1 for root, who needs no
 * user namespace), and the inode of the mount namespace, which tells a reused pid apart.
 */
#pragma once

#include "caller/history/layers.h"

struct mount_namespaces {
    int user, mounts;
};

/* For the owner. Without room for the link, others merely cannot reach the mount. */
void live_mount_announce(const struct changes *changes, struct mount_namespaces namespaces);
/* Fills in `merged` and `context` of each mounted layer. These two fail with errno. */
int live_mount_enter(struct layers *layers, struct mount_namespaces namespaces);
int live_mount_find(struct layers *layers);
/*
 * Has overlayfs forget each name that no process holds, so that it looks at the layers again.
 * It does nothing to a layer that is not mounted. Fails with errno.
 */
int live_mount_refresh(const struct layer *layer);
/*
 * Whether this is a folder that the host has removed and a process still holds. Linux then refuses
 * to list it, and so to remove it from the mount.
 */
bool live_mount_is_stuck_at(const struct layer *layer, const char *path);
