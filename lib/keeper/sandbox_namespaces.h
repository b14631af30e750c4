/* The sandbox's namespaces, which init hands over so that the keeper's helpers can mount there. */
#pragma once

/* The places of their descriptors in an array. */
enum { NAMESPACE_USER, NAMESPACE_MOUNT, NAMESPACE_COUNT };

/* There is no way back, so only a child of the keeper may call it. A failure leaves errno. */
int namespaces_enter(const int namespaces[NAMESPACE_COUNT]);
