#include "hadash/bar.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "core/setup/size.h"

#define BAR_WIDTH 20
#define RATE_PERIOD (500 * NS_PER_MS)

/* Making a file takes about as long as copying this much. */
#define FILE_WEIGHT (64.0 * KIB)

double tally_share(const struct tally *tally)
{
	double all = (double)tally->bytes + FILE_WEIGHT * (double)tally->files;
	double done = (double)tally->bytes_done + FILE_WEIGHT * (double)tally->files_done;

	return all > 0 ? min(done / all, 1.0) : tally->state == TASK_DONE;
}

static void measure(struct bar *bar, const struct tally *tally, uint64_t now)
{
	if (!bar->first_time || tally->bytes_copied < bar->last_copied) {
		bar->first_time = bar->last_time = now;
		bar->last_copied = tally->bytes_copied;
		bar->first_share = tally->phase == WALK_COUNTED ? tally_share(tally) : 0;
	}
	if (now - bar->last_time < (bar->rate > 0 ? RATE_PERIOD : RATE_PERIOD / 5))
		return;

	double rate = (double)(tally->bytes_copied - bar->last_copied) * NS_PER_SECOND /
		      (double)(now - bar->last_time);

	bar->rate = bar->rate > 0 ? (2 * bar->rate + rate) / 3 : rate;
	bar->last_time = now;
	bar->last_copied = tally->bytes_copied;
}

static void tell_time_left(const struct bar *bar, const struct tally *tally, uint64_t now,
			   char *text, size_t room)
{
	double share = tally_share(tally), gained = share - bar->first_share;

	if (tally->state == TASK_WAITING || tally->phase != WALK_COUNTED || gained <= 0) {
		snprintf(text, room, "%s",
			 tally->state == TASK_WAITING	? "waiting"
			 : tally->phase != WALK_COUNTED ? "counting"
							: "-:--:-- left");
		return;
	}

	double seconds = (double)(now - bar->first_time) / NS_PER_SECOND * (1 - share) / gained;
	unsigned left = (unsigned)min(seconds + 0.5, 1000 * 3600 - 1.0);

	snprintf(text, room, "%u:%02u:%02u left", left / 3600, left / 60 % 60, left % 60);
}

void bar_draw(struct bar *bar, const struct tally *tally)
{
	struct winsize window = {0};
	uint64_t now = clock_now();
	double share = tally_share(tally);
	char filled[BAR_WIDTH + 1] = "", left[32], line[256];

	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0)
		return;
	measure(bar, tally, now);
	tell_time_left(bar, tally, now, left, sizeof(left));
	memset(filled, '#', (size_t)(share * BAR_WIDTH));
	snprintf(line, sizeof(line), "[%-*s] %3d%%  %s/s  %s  %s of %s  %ju of %ju files",
		 BAR_WIDTH, filled, (int)(share * 100), size_label((uint64_t)bar->rate).text, left,
		 size_label(tally->bytes_done).text, size_label(tally->bytes).text,
		 (uintmax_t)tally->files_done, (uintmax_t)tally->files);
	fflush(stdout);
	fprintf(stderr, "\r%.*s\033[K", (window.ws_col ?: 80) - 1, line);
	bar->is_shown = true;
}

void bar_clear(struct bar *bar)
{
	if (bar->is_shown)
		fputs("\r\033[K", stderr);
	bar->is_shown = false;
}
