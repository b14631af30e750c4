/* Tells a change from an entry that overlayfs has merely copied, or that a command only touched. */
#pragma once

#include "caller/history/layer_scan.h"

/*
 * Whether commands see something else there than they did, times aside. The ledger must not have
 * the difference yet. An entry whose bytes are as before takes over the kept ones.
 */
bool is_real_change(struct layers *layers, struct layer_difference *difference);
