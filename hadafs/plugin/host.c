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

/* A library that has it is kept loaded, so that the answer stays true. */
static void *symbol_in(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = handle ? dlsym(handle, name) : NULL;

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
	return symbol_in(library_of(address), name);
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
		symbol = symbol_in(cursor.library.text, name);
	}
	return symbol;
}

void *host_symbol(const char *name, const void *caller)
{
	for (const struct known *known = answers; known; known = known->next)
		if (known->name == name && known->caller == caller)
			return known->symbol;

	/* RTLD_NEXT misses what was loaded with RTLD_LOCAL, as Python's modules are. */
	void *symbol = dlsym(RTLD_NEXT, name) ?: symbol_near(caller, name) ?: symbol_anywhere(name);
	struct known *known = symbol ? malloc(sizeof(*known)) : NULL;

	if (known) {
		*known = (struct known){name, caller, symbol, answers};
		while (!atomic_compare_exchange_weak(&answers, &known->next, known))
			continue;
	}
	return symbol;
}
