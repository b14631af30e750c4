/* Finds where the layers differ from their ledger. */
#pragma once

#include "caller/history/layers.h"

struct layer_difference {
    const char *path;
    struct layer_entry entry; /* What is there now. */
};

/* A folder comes before what it holds, and no path comes twice. */
typedef VEC(struct layer_difference) difference_list;

/* Looks wherever the watch says that something was touched, or everywhere. */
int layer_scan(struct layers *layers, struct arena *arena, difference_list *differences,
               sbx_error **err);
/* Starts the watch, if it can run here and does not yet. */
void layer_scan_begin_watching(struct layers *layers);
