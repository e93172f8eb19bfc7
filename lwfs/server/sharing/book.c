#include "lwfs/server/sharing/book.h"

#include <errno.h>
#include <fcntl.h>

#include "core/setup/files.h"
#include "core/setup/log.h"

static struct path file_of(const struct server_role *role)
{
	return path_format("%s/%s-%ld/rules", role->config.cluster.state_dir, role->kind.name,
			   role->index);
}

int book_read(const struct server_role *role, struct rules *rules, struct problem *problem)
{
	struct path path = file_of(role);
	const char *file = path.text;
	AUTO_FREE char *bytes = malloc(IO_MAX);
	AUTO_CLOSE int fd = open(file, O_RDONLY | O_CLOEXEC);

	*rules = (struct rules){0};
	if (fd < 0 && errno == ENOENT)
		return 0;

	ssize_t size = fd < 0 || !bytes ? -1 : read(fd, bytes, IO_MAX);

	if (size < 0)
		return problem_set(problem, -errno, "can't read %s: %m; check state_dir", file);

	struct wire wire = wire_over(bytes, (size_t)size);
	int error = rules_get(&wire, rules);

	if (!error)
		return 0;
	return problem_set(problem, error, "%s %s; %s, and the other servers will send their rules",
			   file,
			   error == -EPROTONOSUPPORT ? "is from a later version" : "is damaged",
			   error == -EPROTONOSUPPORT ? "upgrade, or remove it" : "remove it");
}

static int store(const struct book *book, const struct rules *rules, struct problem *problem)
{
	AUTO_FREE char *bytes = malloc(IO_MAX);
	struct wire wire = wire_over(bytes, bytes ? IO_MAX : 0);
	struct path directory;

	rules_put(&wire, rules);
	if (wire.failed)
		return problem_set(problem, -ENOMEM, "out of memory");
	return role_make_state_dir(book->role, &directory, problem)
		       ?: replace_file_durably(file_of(book->role).text, bytes, wire_used(&wire),
					       problem);
}

/* Leaves the former rules in `rules`. */
static int adopt(struct book *book, struct rules *rules)
{
	struct rules former = book->rules;
	int error = throttle_obey(book->throttle, rules);

	LOCKED(&book->mutex);
	book->rules = *rules;
	book->digest = rules_digest(rules);
	book->assigned = (struct server_set){0};
	for (size_t i = 0; i < rules->count; i++)
		server_set_join(&book->assigned, &rules->list[i].forwarders);
	*rules = former;
	return error;
}

int book_open(struct book *book, const struct server_role *role, struct throttle *throttle,
	      struct problem *problem)
{
	AUTO_RULES struct rules rules = {0};

	*book = (struct book){
		.role = role,
		.throttle = throttle,
		.amending = PTHREAD_MUTEX_INITIALIZER,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};

	int error = book_read(role, &rules, problem);

	if (!error && adopt(book, &rules))
		return problem_set(problem, -ENOMEM, "out of memory");
	return error;
}

void book_close(struct book *book)
{
	rules_free(&book->rules);
}

int book_amend(struct book *book, const struct rules *more, bool is_strict)
{
	AUTO_RULES struct rules merged = {0};
	struct problem problem;

	LOCKED(&book->amending);
	int error = rules_merge(&book->rules, more, &merged);

	if (error || rules_digest(&merged) == book->digest)
		return error;
	error = store(book, &merged, &problem);
	if (error)
		log_error("the rules are not stored: %s", problem.text);
	return error && is_strict ? error : adopt(book, &merged);
}
