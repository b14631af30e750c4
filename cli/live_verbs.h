/* The verbs of sbx-ctl that act on live sandboxes. They take other programs' words as they are. */
#pragma once

#include <stdbool.h>

/* `words` starts with the verb. It is false for one that asks for help. */
bool is_live_verb(char **words);
/* Returns the exit status. */
int perform_live_verb(char **words);
