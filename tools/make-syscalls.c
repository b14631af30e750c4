/* Build step: prints the syscall tables of one machine family as C, from libseccomp's data. */
#include <linux/audit.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_ONLY = -1 }; /* In place of an ABI's position: the call belongs to another family. */
enum { ABI_MAX = 3, NUMBERS = 1024, X32 = 0x40000000, ARM_PRIVATE = 0xf0000, FIRST_NEWER = 451 };

/* As struct abi in syscalls.h, with libseccomp's token for the ABI. */
struct abi_source {
    const char *name;
    uint32_t token;
    uint32_t audit;
    uint32_t first;
    int narrow;
};

static const struct family {
    const char *cpu;     /* As Meson spells it. */
    const char *machine; /* As profiles spell it. */
    struct abi_source abis[ABI_MAX];
} families[] = {
    {"x86_64",
     "amd64",
     {{"SCMP_ARCH_X86_64", SCMP_ARCH_X86_64, AUDIT_ARCH_X86_64, 0, 0},
      {"SCMP_ARCH_X32", SCMP_ARCH_X32, AUDIT_ARCH_X86_64, X32, 1},
      {"SCMP_ARCH_X86", SCMP_ARCH_X86, AUDIT_ARCH_I386, 0, 1}}},
    {"aarch64",
     "arm64",
     {{"SCMP_ARCH_AARCH64", SCMP_ARCH_AARCH64, AUDIT_ARCH_AARCH64, 0, 0},
      {"SCMP_ARCH_ARM", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, 0, 1}}},
};

/* Machines that sbx is not built for, but that portable profiles cover. */
static const struct {
    uint32_t token;
    int first;
} other_machines[] = {
    {SCMP_ARCH_MIPS, 4000}, {SCMP_ARCH_MIPS64, 5000}, {SCMP_ARCH_MIPS64N32, 6000},
    {SCMP_ARCH_PARISC, 0},  {SCMP_ARCH_PPC, 0},       {SCMP_ARCH_PPC64, 0},
    {SCMP_ARCH_RISCV64, 0}, {SCMP_ARCH_S390, 0},      {SCMP_ARCH_S390X, 0},
};

/* Calls that an older libseccomp lacks. Since Linux 5.1 every ABI gives them the same number. */
static const char *const newer[] = {
    "cachestat",         "fchmodat2",         "map_shadow_stack", "futex_wake",
    "futex_wait",        "futex_requeue",     "statmount",        "listmount",
    "lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules", "mseal",
    "setxattrat",        "getxattrat",        "listxattrat",      "removexattrat",
    "open_tree_attr",    "file_getattr",      "file_setattr"};

static struct entry {
    char name[32];
    int numbers[ABI_MAX];
} entries[2 * NUMBERS];
static size_t count;

static void record(const char *name, int abi, int number)
{
    size_t at = 0;
    while (at < count && strcmp(entries[at].name, name) != 0)
        at++;
    if (at == count) {
        count++;
        entries[at] = (struct entry){.numbers = {-1, -1, -1}};
        snprintf(entries[at].name, sizeof entries[at].name, "%s", name);
    }
    if (abi != NAME_ONLY)
        entries[at].numbers[abi] = number;
}

static void record_range(uint32_t token, int abi, int first)
{
    for (int number = first; number < first + NUMBERS; number++) {
        char *name = seccomp_syscall_resolve_num_arch(token, number);
        if (name)
            record(name, abi, number);
        free(name);
    }
}

static void record_abi(const struct abi_source *source, int abi)
{
    record_range(source->token, abi, (int)source->first);
    if (source->token == SCMP_ARCH_ARM)
        record_range(source->token, abi, ARM_PRIVATE);
    for (size_t i = 0; i < sizeof newer / sizeof *newer; i++)
        record(newer[i], abi, (int)(source->first + FIRST_NEWER + i));
}

static int count_abis(const struct family *family)
{
    int found = 0;
    while (found < ABI_MAX && family->abis[found].name)
        found++;
    return found;
}

/* The names of other families' calls are kept too, so that a portable profile may deny them. */
static void record_families(const struct family *wanted)
{
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        const struct family *family = &families[i];
        for (int abi = 0; abi < count_abis(family); abi++)
            record_abi(&family->abis[abi], family == wanted ? abi : NAME_ONLY);
    }
    for (size_t i = 0; i < sizeof other_machines / sizeof *other_machines; i++)
        record_range(other_machines[i].token, NAME_ONLY, other_machines[i].first);
}

static const struct family *find_family(const char *cpu)
{
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (strcmp(families[i].cpu, cpu) == 0)
            return &families[i];
    return NULL;
}

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static void print_tables(const struct family *family)
{
    printf("#include \"common/bpf/syscalls.h\"\nconst char native_machine[] = \"%s\";\n"
           "const struct abi abis[] = {\n",
           family->machine);
    for (int i = 0; i < count_abis(family); i++) {
        const struct abi_source *abi = &family->abis[i];
        printf("{\"%s\", %#x, %#x, %d},\n", abi->name, abi->audit, abi->first, abi->narrow);
    }
    printf("};\nconst size_t abi_count = COUNT(abis);\nconst struct syscall syscalls[] = {\n");
    qsort(entries, count, sizeof *entries, compare);
    for (const struct entry *entry = entries; entry < entries + count; entry++)
        printf("{\"%s\", {%d, %d, %d}},\n", entry->name, entry->numbers[0], entry->numbers[1],
               entry->numbers[2]);
    printf("};\nconst size_t syscall_count = COUNT(syscalls);\n");
}

int main(int argc, char **argv)
{
    const struct family *wanted = NULL;
    if (argc == 2)
        wanted = find_family(argv[1]);
    if (!wanted) {
        fprintf(stderr, "usage: make-syscalls x86_64|aarch64\n");
        return 1;
    }
    record_families(wanted);
    print_tables(wanted);
    if (fflush(stdout) != 0)
        return 1;
    return 0;
}
