/* Java reads no PEM, so its roots are written as a key store. */
#pragma once

#include "common/base/buf.h"

/* Appends a store in the JKS format, with the usual password "changeit". */
int java_store_write(const char *pem, struct buf *out);
