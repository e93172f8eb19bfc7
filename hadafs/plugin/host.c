#include "hadafs/plugin/host.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>

#include "core/setup/path.h"

/* Every answer so far. The list only grows, so it needs no lock, even across fork. */
struct known {
	const char *name;
	const void *caller;
	void *symbol;
	struct known *next;
};

static struct known *_Atomic answers;

static bool is_here(const void *address)
{
	Dl_info own, other;

	return dladdr(&answers, &own) && dladdr(address, &other) &&
	       own.dli_fbase == other.dli_fbase;
}

/* A library that has it is kept loaded, so that the answer stays true. `version` may be NULL. */
static void *symbol_in(const char *library, const char *name, const char *version)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = NULL;

	if (handle)
		symbol = version ? dlvsym(handle, name, version) : dlsym(handle, name);
	if (symbol && !is_here(symbol))
		return symbol;
	if (handle)
		dlclose(handle);
	return NULL;
}

const char *library_of(const void *address)
{
	Dl_info info;

	return dladdr(address, &info) ? info.dli_fname : "the program";
}

void *symbol_near(const void *address, const char *name)
{
	return symbol_in(library_of(address), name, NULL);
}

struct cursor {
	size_t to_skip;
	struct path library;
};

static int name_library(struct dl_phdr_info *info, size_t size UNUSED, void *context)
{
	struct cursor *cursor = context;

	if (cursor->to_skip--)
		return 0;
	cursor->library = path_format("%s", info->dlpi_name);
	return 1;
}

/* After a tail call, the return address says nothing of who called. */
static void *symbol_anywhere(const char *name)
{
	void *symbol = NULL;

	for (size_t i = 1; !symbol; i++) {
		struct cursor cursor = {.to_skip = i};

		if (!dl_iterate_phdr(name_library, &cursor))
			break;
		symbol = symbol_in(cursor.library.text, name, NULL);
	}
	return symbol;
}

/* What `tag` points to in the dynamic section of the file that holds `address`; else NULL. */
static const void *dynamic_table(const void *address, ElfW(Sxword) tag)
{
	struct link_map *map;
	Dl_info info;

	if (!dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP))
		return NULL;
	for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		uintptr_t table = entry->d_un.d_ptr;

		if (entry->d_tag == tag) /* the loader relocates only some */
			return (const void *)(table < map->l_addr ? table + map->l_addr : table);
	}
	return NULL;
}

/* The records of symbol versions are chained by offsets, and 0 ends a chain. */
static const void *linked(const void *record, size_t offset)
{
	return offset ? (const char *)record + offset : NULL;
}

/* `at` is the version's place among the strings of the caller's file. */
static void *symbol_of_version(const char *name, const void *caller, size_t at)
{
	const char *version = (const char *)dynamic_table(caller, DT_STRTAB) + at;

	return dlvsym(RTLD_NEXT, name, version) ?: symbol_in(library_of(caller), name, version);
}

/* `name` in a version that the caller's file needs or defines; else NULL. */
static void *symbol_by_version(const char *name, const void *caller)
{
	const ElfW(Verneed) *file = dynamic_table(caller, DT_VERNEED);
	const ElfW(Verdef) *own = dynamic_table(caller, DT_VERDEF);
	void *symbol = NULL;

	for (; file; file = linked(file, file->vn_next))
		for (const ElfW(Vernaux) *need = linked(file, file->vn_aux); need && !symbol;
		     need = linked(need, need->vna_next))
			symbol = symbol_of_version(name, caller, need->vna_name);
	for (; own && !symbol; own = linked(own, own->vd_next)) {
		const ElfW(Verdaux) *names = linked(own, own->vd_aux);

		symbol = names ? symbol_of_version(name, caller, names->vda_name) : NULL;
	}
	return symbol;
}

/*
 * Symbol versions let a process have two builds of a library, such as Debian's serial and parallel
 * HDF5, each with its own callers. A file that has no versions, such as a tracer, serves them all.
 */
static void *next_symbol(const char *name, const void *caller)
{
	void *first = dlsym(RTLD_NEXT, name);

	if (!first || !dynamic_table(first, DT_VERDEF))
		return first;
	return symbol_by_version(name, caller) ?: first;
}

void *host_symbol(const char *name, const void *caller)
{
	for (const struct known *known = answers; known; known = known->next)
		if (known->name == name && known->caller == caller)
			return known->symbol;

	/* RTLD_NEXT misses what was loaded with RTLD_LOCAL, as Python's modules are. */
	void *symbol = next_symbol(name, caller) ?: symbol_near(caller, name) ?: symbol_anywhere(name);
	struct known *known = symbol ? malloc(sizeof(*known)) : NULL;

	if (known) {
		*known = (struct known){name, caller, symbol, answers};
		while (!atomic_compare_exchange_weak(&answers, &known->next, known))
			continue;
	}
	return symbol;
}
