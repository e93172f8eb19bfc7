/* ORDER_QUERY: what ls, stat, where, du and find all come to. */
#include "hadafs/server/query/orders.h"
#include "hadafs/server/query/walk.h"

static void report(struct walk *walk, struct sighting *sighting, const char *name)
{
	struct candidate candidate = {name, sighting->path, &sighting->summary,
				      .has_entries = sighting->has_entries};

	/* Only hadash knows what the top is called. */
	if (sighting->depth < walk->query.least_depth ||
	    (sighting->depth && !filter_run(&walk->query.filter, &candidate)))
		return;

	struct wire body =
		report_begin(&walk->stream, 32 + strlen(sighting->path) + SUMMARY_SIZE_MAX);

	code_sighting((struct codec){&body, false}, sighting);
	report_finish(&walk->stream, REPORT_FILE, &body);
}

static void on_directory(struct walk *walk, UNUSED struct task *task, const struct branch *branch)
{
	struct sighting sighting = {branch->path,	 branch->depth,	    branch->parent,
				    branch->entries > 0, branch->file.home, branch->file.summary};

	report(walk, &sighting, basename(branch->path));
}

static int bring_up_to_date(struct task *task, struct found *file)
{
	int error = 0;

	if (!(file->summary.flags & FILE_LIVE))
		return 0;
	task->patience = patience_of(task->group);
	while (!error && (error = complete(task, &file->summary)) == -ERESTART)
		error = patience_pause(&task->patience) ?: find_afresh(task, ino_of(file), file);
	return error;
}

static void sight(struct walk *walk, struct task *task, struct sighting *sighting,
		  struct found *file)
{
	int error = bring_up_to_date(task, file);

	sighting->home = file->home;
	sighting->summary = file->summary;
	sighting->summary.flags &= ~(uint32_t)FILE_LIVE;
	if (!error)
		report(walk, sighting, basename(sighting->path));
	else if (error != -ESTALE)
		walk_trouble(walk, error, sighting->path, NULL);
}

static void on_file(struct walk *walk, struct task *task, const struct branch *branch,
		    const char *name, struct found *file)
{
	AUTO_FREE char *path = path_join(branch->path, name);

	sight(walk, task, &(struct sighting){path, branch->depth + 1, .directory = branch->number},
	      file);
}

static void on_sum(struct walk *walk, const struct sum *sum)
{
	struct wire body = report_begin(&walk->stream, sizeof(*sum));

	code_sum((struct codec){&body, false}, (struct sum *)sum);
	report_finish(&walk->stream, REPORT_SUM, &body);
}

static int step(struct stream *stream, struct task *task)
{
	struct walk *walk = container_of(stream, struct walk, stream);

	return walk->map ? walk_step(walk, task) : STREAM_ENDED;
}

static void free_walk(struct stream *stream)
{
	walk_free(container_of(stream, struct walk, stream));
	free(stream);
}

int select_start(struct task *task, struct wire given, struct stream **stream)
{
	static const struct walk_visitor visitor = {on_directory, on_file, .sum = on_sum};
	struct walk *walk = must_realloc(NULL, sizeof(*walk));
	size_t size = wire_left(&given);
	struct found top;

	*walk = (struct walk){
		{.step = step, .free = free_walk}, &visitor, .texts = must_copy(given.at, size)};
	given = wire_over(walk->texts, size);
	code_query((struct codec){&given, true}, &walk->query);

	int error = wire_finished(&given) && size <= QUERY_SIZE_MAX &&
				    strlen(walk->query.path) < PATH_MAX
			    ? find_file(task, &(struct file_ref){.id = walk->query.top}, &top)
			    : -EINVAL;

	if (!error && is_directory(&top))
		error = walk_start(walk, task, &top);
	else if (!error)
		sight(walk, task, &(struct sighting){.path = walk->query.path}, &top);
	if (error)
		stream_free(&walk->stream);
	else
		*stream = &walk->stream;
	return error;
}
