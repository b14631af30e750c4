/* The certificate authority that one sandbox trusts. Its key exists only in this process's memory.
 */
#pragma once

#include "common/base/buf.h"
#include "common/network/host_rules.h"
#include "relay/intercept/libraries.h"

struct authority {
    gnutls_x509_privkey_t key, server_key;
    gnutls_x509_crt_t certificate;
};

int authority_make(struct authority *authority);
/* Appends its certificate in PEM. */
int authority_export(const struct authority *authority, struct buf *out);
/* What the relay shows a command in place of that server, or NULL. The caller frees it. */
gnutls_certificate_credentials_t authority_issue(const struct authority *authority,
                                                 const struct far_end *far);
