/*
 * Tells a listener in the same thread of each path that the functions of file.h and path.h look at,
 * just before they do. A search that uses only those can so be repeated cheaply: lookup_record.h.
 */
#pragma once

enum lookup_kind {
    LOOKUP_STATUS, /* Whether the path exists, where it leads, and its type, mode and owner. */
    LOOKUP_BYTES,  /* Also its bytes, if it is a file. */
    LOOKUP_NAMES,  /* Also the names in it, if it is a folder. */
    LOOKUP_OTHER   /* Something that neither of those covers. */
};

typedef void lookup_listener(void *context, int dir, const char *path, enum lookup_kind kind);

/* With NULL, nobody listens any more. */
void lookup_log_listen(lookup_listener *listener, void *context);
/* It keeps errno. */
void lookup_note(int dir, const char *path, enum lookup_kind kind);
