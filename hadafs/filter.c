#include "hadafs/filter.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

/* A set of possible results. */
enum verdict {
	NO = 1,
	YES = 2,
	UNKNOWN = NO | YES,
};

int filter_add(struct filter *filter, struct term term)
{
	unsigned operands = term.kind < TERM_NOT ? 0 : term.kind == TERM_NOT ? 1 : 2;
	bool needs_text = term.kind == TERM_NAME || term.kind == TERM_PATH;

	if (term.kind >= TERM_LIMIT || (needs_text && !term.text))
		return -EINVAL;
	for (term.span = 1; operands; operands--) {
		if (term.span > filter->count)
			return -EINVAL;
		term.span += filter->terms[filter->count - term.span].span;
	}
	if (filter->count == FILTER_TERMS_MAX)
		return -E2BIG;
	if (filter->count % 64 == 0) {
		struct term *terms = realloc(filter->terms, (filter->count + 64) * sizeof(term));

		if (!terms)
			return -ENOMEM;
		filter->terms = terms;
	}
	filter->terms[filter->count++] = term;
	return 0;
}

void filter_free(struct filter *filter)
{
	free(filter->terms);
	*filter = (struct filter){0};
}

static void code_term(struct codec codec, struct term *term)
{
	code32(codec, &term->kind);
	if (term->kind >= TERM_ACTION)
		return;
	code32(codec, &term->needs_locale);
	code64(codec, &term->low);
	code64(codec, &term->high);
	code_time(codec, &term->first);
	code_time(codec, &term->last);
	code_string(codec, &term->text);
}

void code_filter(struct codec codec, struct filter *filter)
{
	uint32_t count = codec.reading ? 0 : filter->count;

	code32(codec, &count);
	if (codec.reading)
		*filter = (struct filter){0};
	for (uint32_t i = 0; i < count && !codec.wire->failed; i++) {
		struct term term = codec.reading ? (struct term){0} : filter->terms[i];

		code_term(codec, &term);
		if (codec.reading && filter_add(filter, term))
			codec.wire->failed = true;
	}
	codec.wire->failed |= !filter->count || filter->terms[filter->count - 1].span != count;
}

static enum verdict verdict_of(bool holds)
{
	return holds ? YES : NO;
}

static bool is_ascii(const char *text)
{
	while (*text && !(*text & 0x80))
		text++;
	return !*text;
}

/* Every locale agrees about ASCII. */
static enum verdict match(const struct term *term, const char *text,
			  const struct candidate *candidate)
{
	if (!candidate->act && (!text || term->needs_locale || !is_ascii(text)))
		return UNKNOWN;
	return verdict_of(fnmatch(term->text, text, term->low ? FNM_CASEFOLD : 0) == 0);
}

static enum verdict in_range(const struct term *term, uint64_t number)
{
	return verdict_of(number >= term->low && number <= term->high);
}

static enum verdict in_period(const struct term *term, struct timespec time)
{
	return verdict_of(!time_is_after(term->first, time) && !time_is_after(time, term->last));
}

static enum verdict test(const struct term *term, const struct candidate *candidate)
{
	const struct summary *summary = candidate->summary;
	const struct attr *attr = &summary->attr;
	enum verdict doubt = summary->flags & FILE_LIVE ? UNKNOWN : 0;

	switch (term->kind) {
	case TERM_NAME:
		return match(term, candidate->name, candidate);
	case TERM_PATH:
		return match(term, candidate->path, candidate);
	case TERM_TYPE:
		return verdict_of(term->low >> ((attr->mode & S_IFMT) >> 12) & 1);
	case TERM_SIZE:
		return doubt | in_range(term, attr->size);
	case TERM_UID:
		return in_range(term, attr->uid);
	case TERM_GID:
		return in_range(term, attr->gid);
	case TERM_LINKS:
		return in_range(term, attr->nlink);
	case TERM_INODE:
		return in_range(term, attr->id.ino);
	case TERM_ATIME:
		return in_period(term, attr->atime);
	case TERM_MTIME:
		return doubt | in_period(term, attr->mtime);
	case TERM_CTIME:
		return doubt | in_period(term, attr->ctime);
	case TERM_MODE:
		return verdict_of((attr->mode & term->high) == term->low);
	case TERM_EMPTY:
		return doubt | verdict_of(S_ISDIR(attr->mode) ? !candidate->has_entries
							      : S_ISREG(attr->mode) && !attr->size);
	case TERM_SERVER:
		return verdict_of(summary_has_stripe_on(summary, term->low));
	case TERM_LOST:
		return doubt | verdict_of(summary->flags & FILE_LOST);
	default:
		return verdict_of(term->kind == TERM_TRUE);
	}
}

static enum verdict evaluate(const struct term *term, struct candidate *candidate, bool *acts)
{
	if (term->kind < TERM_ACTION)
		return test(term, candidate);
	if (term->kind == TERM_ACTION) {
		if (candidate->act)
			candidate->act(candidate, term);
		*acts = true;
		return YES;
	}

	const struct term *right = term - 1;

	if (term->kind == TERM_NOT) {
		enum verdict inner = evaluate(right, candidate, acts);

		return inner == UNKNOWN ? UNKNOWN : verdict_of(inner == NO);
	}

	enum verdict decisive = term->kind == TERM_AND ? NO : YES;
	enum verdict left = evaluate(right - right->span, candidate, acts);

	return left == decisive ? left : (left & decisive) | evaluate(right, candidate, acts);
}

bool filter_run(const struct filter *filter, struct candidate *candidate)
{
	bool acts = false;

	evaluate(&filter->terms[filter->count - 1], candidate, &acts);
	return acts;
}
