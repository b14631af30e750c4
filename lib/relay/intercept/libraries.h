/* GnuTLS, http-parser and zlib. Only a relay that reads requests loads them. */
#pragma once

#include "common/base/dynamic.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <http_parser.h>
#define ZLIB_CONST
#include <zlib.h>

/* clang-format off */
#define TLS_FUNCTIONS(X) \
    X(gnutls_init) X(gnutls_deinit) X(gnutls_set_default_priority) X(gnutls_credentials_set) \
    X(gnutls_transport_set_ptr) X(gnutls_transport_set_pull_function) \
    X(gnutls_transport_set_push_function) X(gnutls_handshake) X(gnutls_handshake_set_timeout) X(gnutls_bye) \
    X(gnutls_record_send) X(gnutls_record_recv) X(gnutls_error_is_fatal) \
    X(gnutls_server_name_set) X(gnutls_server_name_get) X(gnutls_alpn_set_protocols) \
    X(gnutls_session_set_verify_cert2) \
    X(gnutls_certificate_allocate_credentials) X(gnutls_certificate_free_credentials) \
    X(gnutls_certificate_set_x509_trust_mem) X(gnutls_certificate_set_x509_key) \
    X(gnutls_x509_privkey_init) X(gnutls_x509_privkey_generate) \
    X(gnutls_x509_crt_init) X(gnutls_x509_crt_deinit) X(gnutls_x509_crt_set_version) \
    X(gnutls_x509_crt_set_serial) X(gnutls_x509_crt_set_dn) X(gnutls_x509_crt_set_key) \
    X(gnutls_x509_crt_set_activation_time) X(gnutls_x509_crt_set_expiration_time) \
    X(gnutls_x509_crt_set_basic_constraints) X(gnutls_x509_crt_set_key_usage) \
    X(gnutls_x509_crt_set_key_purpose_oid) X(gnutls_x509_crt_set_subject_alt_name) \
    X(gnutls_x509_crt_get_key_id) X(gnutls_x509_crt_set_subject_key_id) \
    X(gnutls_x509_crt_set_authority_key_id) X(gnutls_x509_crt_sign2) X(gnutls_x509_crt_export) \
    X(gnutls_hash_fast) X(gnutls_rnd)
#define HTTP_FUNCTIONS(X) \
    X(http_parser_init) X(http_parser_execute) X(http_parser_pause) X(http_should_keep_alive) \
    X(http_method_str)
#define ZLIB_FUNCTIONS(X) \
    X(inflateInit2_) X(inflate) X(inflateReset) X(inflateEnd) \
    X(deflateInit2_) X(deflate) X(deflateEnd)
/* clang-format on */

struct tls_calls {
    TLS_FUNCTIONS(DYNAMIC_FIELD)
};

struct http_calls {
    HTTP_FUNCTIONS(DYNAMIC_FIELD)
};

struct zlib_calls {
    ZLIB_FUNCTIONS(DYNAMIC_FIELD)
};

/* Filled once, by libraries_load. */
extern struct tls_calls tls_library;
extern struct http_calls http_library;
extern struct zlib_calls zlib_library;

int libraries_load(void);
