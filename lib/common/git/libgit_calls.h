/* The functions of libgit2 that sbx loads. Only for a build that has its headers. */
#pragma once

#include "common/base/dynamic.h"

#include <git2.h>

/* clang-format off */
#define LIBGIT_FUNCTIONS(X) \
    X(git_libgit2_init) X(git_libgit2_shutdown) X(git_error_last) \
    X(git_diff_buffers) X(git_odb_hash) X(git_oid_tostr) X(git_oid_fromstr) \
    X(git_index_open) X(git_index_entrycount) X(git_index_get_byindex) X(git_index_free) \
    X(git_odb_open) X(git_odb_backend_loose) X(git_odb_backend_one_pack) \
    X(git_odb_add_alternate) X(git_odb_exists) X(git_odb_read_header) X(git_odb_free) \
    X(git_repository_wrap_odb) X(git_repository_free) X(git_graph_descendant_of) \
    X(git_object_lookup) X(git_object_free) X(git_tag_target_id) \
    X(git_commit_tree_id) X(git_commit_parentcount) X(git_commit_parent_id) \
    X(git_tree_entrycount) X(git_tree_entry_byindex) X(git_tree_entry_id) \
    X(git_tree_entry_name) X(git_tree_entry_filemode) \
    X(git_merge_base) X(git_odb_read) X(git_odb_object_data) X(git_odb_object_size) \
    X(git_odb_object_free) \
    X(git_merge_file) X(git_merge_file_result_free) \
    X(git_odb_new) X(git_repository_set_workdir) X(git_ignore_path_is_ignored)
/* clang-format on */

struct libgit_calls {
    LIBGIT_FUNCTIONS(DYNAMIC_FIELD)
};
