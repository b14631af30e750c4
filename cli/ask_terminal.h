/* sbx-ctl ask. */
#pragma once

/* Puts each question of each live sandbox to the person, until the input ends. It prints failures.
 */
int ask_in_terminal(void);
