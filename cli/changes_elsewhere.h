/* Points from a workspace to the changes folders that sbx has named for it. */
#pragma once

/* Prints a line on standard error for each that is not empty. `folder` may be any path. */
void tell_of_changes_elsewhere(const char *folder);
