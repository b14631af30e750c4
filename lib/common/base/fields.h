/*
 * Files that hold a list of byte strings. Each is a netstring and a newline: "5:hello,\n". The
 * first is the version of the file's format. Failures return -1 and leave errno.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

/* `data` is followed by a NUL, so a field without one in it is a string too. */
struct field {
    const char *data;
    size_t size;
};

typedef VEC(struct field) field_list;

/* The first field that is added to an empty buffer is preceded by the version. */
void fields_add(struct buf *out, const void *data, size_t size);
void fields_add_text(struct buf *out, const char *text);
void fields_add_number(struct buf *out, uint64_t number);
uint64_t field_number(const struct field *field);

/*
 * Lists the fields after the version, as copies. Another version is EPROTONOSUPPORT, and damage is
 * EBADMSG. The fields before the damage are listed all the same.
 */
int fields_parse(struct arena *arena, const struct buf *text, field_list *fields);
/* The same for a file. One that is missing has no fields. */
int fields_load(struct arena *arena, int dir, const char *name, field_list *fields);
/* Replaces the file whole, or removes it if `text` is empty. */
int fields_save(int dir, const char *name, const struct buf *text);
