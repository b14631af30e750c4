/* Makes the authority's certificate, and one for each connection. */
#include "relay/intercept/authority.h"

#include <time.h>

#define DAY ((time_t)24 * 60 * 60)
/* Browsers refuse a server's certificate that lasts longer. */
enum { SERVER_DAYS = 390, AUTHORITY_DAYS = 3650 };
enum { SERIAL_SIZE = 16, KEY_ID_MAX = 64, PEM_MAX = 4096 };

static void certificate_free(gnutls_x509_crt_t *certificate)
{
    if (*certificate)
        tls_library.gnutls_x509_crt_deinit(*certificate);
}

static int make_key(gnutls_x509_privkey_t *key)
{
    if (tls_library.gnutls_x509_privkey_init(key) < 0)
        return -1;
    return tls_library.gnutls_x509_privkey_generate(
        *key, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
}

static int begin(gnutls_x509_crt_t *out, gnutls_x509_privkey_t key, const char *name, int days)
{
    uint8_t serial[SERIAL_SIZE];
    if (tls_library.gnutls_x509_crt_init(out) < 0)
        return -1;
    if (tls_library.gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial) < 0)
        return -1;
    /* It must be positive, with no leading zero. */
    serial[0] = 1;
    if (tls_library.gnutls_x509_crt_set_version(*out, 3) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_serial(*out, serial, sizeof serial) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_dn(*out, name, NULL) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_activation_time(*out, time(NULL) - DAY) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_expiration_time(*out, time(NULL) + days * DAY) < 0)
        return -1;
    return tls_library.gnutls_x509_crt_set_key(*out, key);
}

/* Python 3.13 refuses a certificate that lacks either identifier. */
static int sign(const struct authority *authority, gnutls_x509_crt_t certificate)
{
    uint8_t id[KEY_ID_MAX];
    size_t size = sizeof id;
    if (tls_library.gnutls_x509_crt_get_key_id(certificate, 0, id, &size) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_subject_key_id(certificate, id, size) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_get_key_id(authority->certificate, 0, id, &size) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_authority_key_id(certificate, id, size) < 0)
        return -1;
    return tls_library.gnutls_x509_crt_sign2(certificate, authority->certificate, authority->key,
                                             GNUTLS_DIG_SHA256, 0);
}

int authority_make(struct authority *authority)
{
    if (make_key(&authority->key) < 0 || make_key(&authority->server_key) < 0)
        return fail_with(EIO);
    if (begin(&authority->certificate, authority->key, "CN=sbx relay", AUTHORITY_DAYS) < 0)
        return fail_with(EIO);
    if (tls_library.gnutls_x509_crt_set_basic_constraints(authority->certificate, true, 0) < 0)
        return fail_with(EIO);
    if (tls_library.gnutls_x509_crt_set_key_usage(
            authority->certificate, GNUTLS_KEY_KEY_CERT_SIGN | GNUTLS_KEY_CRL_SIGN) < 0)
        return fail_with(EIO);
    if (sign(authority, authority->certificate) < 0)
        return fail_with(EIO);
    return 0;
}

int authority_export(const struct authority *authority, struct buf *out)
{
    char pem[PEM_MAX];
    size_t size = sizeof pem;
    if (tls_library.gnutls_x509_crt_export(authority->certificate, GNUTLS_X509_FMT_PEM, pem,
                                           &size) < 0)
        return fail_with(EIO);
    buf_add(out, pem, size);
    return 0;
}

static int add_name(gnutls_x509_crt_t certificate, const char *name)
{
    return tls_library.gnutls_x509_crt_set_subject_alt_name(
        certificate, GNUTLS_SAN_DNSNAME, name, (unsigned)strlen(name), GNUTLS_FSAN_APPEND);
}

static int add_names(gnutls_x509_crt_t certificate, const struct far_end *far)
{
    const struct address *address = &far->endpoint.address;
    if (far->name)
        return add_name(certificate, far->name);
    if (address_is_local(address) && add_name(certificate, "localhost") < 0)
        return -1;
    unsigned start = address_is_ipv4(address) ? IPV4_OFFSET : 0;
    return tls_library.gnutls_x509_crt_set_subject_alt_name(
        certificate, GNUTLS_SAN_IPADDRESS, address->bytes + start,
        (unsigned)sizeof address->bytes - start, GNUTLS_FSAN_APPEND);
}

static int make_for_server(const struct authority *authority, const struct far_end *far,
                           gnutls_x509_crt_t *out)
{
    if (begin(out, authority->server_key, "O=sbx", SERVER_DAYS) < 0 || add_names(*out, far) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_basic_constraints(*out, false, -1) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_key_usage(*out, GNUTLS_KEY_DIGITAL_SIGNATURE) < 0)
        return -1;
    if (tls_library.gnutls_x509_crt_set_key_purpose_oid(*out, GNUTLS_KP_TLS_WWW_SERVER, false) < 0)
        return -1;
    return sign(authority, *out);
}

gnutls_certificate_credentials_t authority_issue(const struct authority *authority,
                                                 const struct far_end *far)
{
    __attribute__((cleanup(certificate_free))) gnutls_x509_crt_t certificate = NULL;
    gnutls_certificate_credentials_t credentials = NULL;
    if (make_for_server(authority, far, &certificate) < 0)
        return NULL;
    if (tls_library.gnutls_certificate_allocate_credentials(&credentials) < 0)
        return NULL;
    if (tls_library.gnutls_certificate_set_x509_key(credentials, &certificate, 1,
                                                    authority->server_key) >= 0)
        return credentials;
    tls_library.gnutls_certificate_free_credentials(credentials);
    return NULL;
}
