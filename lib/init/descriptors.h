/*
 * Gives a command's descriptors their numbers. The command's process shares init's table until it
 * executes, so they are put in place in init, and taken away again afterwards.
 */
#pragma once

#include "init/init.h"

/* The two sides of a command's terminal; each is -1 without one. */
struct terminal {
    int master, slave;
};

/* Refuses numbers that cannot be had. */
int descriptors_check(const struct launch *launch, const struct message *message, sbx_error **err);
int descriptors_open_terminal(const struct launch *launch, struct terminal *terminal);
/* It may renumber init's own descriptors, those of `message`, and the terminal's. */
int descriptors_place(struct inside *inside, const struct launch *launch, struct message *message,
                      struct terminal *terminal);
/* Closes what was placed, also after a failure half-way. */
void descriptors_clear(const struct launch *launch);
