/* The relay's settings, on their way from the caller. */
#include "common/network/interception.h"

static void secret_codec(struct codec *codec, void *structure)
{
    struct secret *secret = structure;
    codec_text(codec, &secret->name);
    host_rules_codec(codec, &secret->hosts);
    codec_text(codec, &secret->value);
    codec_text(codec, &secret->placeholder);
}

void relay_settings_codec(struct codec *codec, void *structure)
{
    struct relay_settings *settings = structure;
    struct interception *interception = &settings->interception;
    proxy_codec(codec, &settings->proxy);
    codec_vec(codec, interception->secrets, secret_codec);
    request_rules_codec(codec, &interception->rules);
    codec_text(codec, &interception->roots);
    codec_text(codec, &interception->other_roots);
}

void trust_files_codec(struct codec *codec, void *structure)
{
    struct trust_files *files = structure;
    codec_text(codec, &files->pem);
    codec_bytes(codec, &files->java, &files->java_size);
}

bool secret_is_for(const struct secret *secret, const struct far_end *far)
{
    each (host, secret->hosts)
        if (rule_matches(host, far))
            return true;
    return false;
}

bool secrets_are_for(const secret_list *secrets, const struct far_end *far)
{
    each (secret, *secrets)
        if (secret_is_for(secret, far))
            return true;
    return false;
}
