#include "spillway/watch/plot.h"

#include "core/setup/size.h"
#include "lwfs/record/meter.h"

#define TIMELINE_WIDTH 1000
#define BARS_WIDTH 480
#define BARS_HEIGHT 170

struct frame_box {
	double left, top, width, height;
};

/* The next round number, as a multiple of a power of `base`. */
static double round_up(double value, double base)
{
	static const double steps[] = {1,  1.5, 2,   3,	  4,   6,   10,	 15,  20, 30,
				       40, 60,	100, 150, 200, 300, 400, 600, 800};
	double unit = 1;

	while (value > 800 * unit)
		unit *= base;
	for (size_t i = 0;; i++)
		if (steps[i] * unit >= value)
			return steps[i] * unit;
}

static void rule(FILE *out, const struct frame_box *box, double share, const char *label,
		 const char *unit)
{
	double y = box->top + box->height * (1 - share);

	fprintf(out,
		"<line class=\"%s\" x1=\"%.1f\" x2=\"%.1f\" y1=\"%.1f\" y2=\"%.1f\"/>"
		"<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"end\">%s%s</text>\n",
		share > 0 ? "grid" : "axis", box->left, box->left + box->width, y, y, box->left - 8,
		y + 4, label, unit);
}

static double rate_at(const struct timeline *timeline, unsigned slot, unsigned series)
{
	return (double)timeline->slots[slot][series] * 1000 / (double)timeline->step;
}

static double peak_of(const struct timeline *timeline, unsigned series)
{
	double most = 0;

	for (unsigned i = 0; i < timeline->count; i++)
		most = max(most, rate_at(timeline, i, series));
	return most;
}

static void steps(FILE *out, const struct frame_box *box, const struct timeline *timeline,
		  unsigned series, double top)
{
	static const char *const classes[] = {"read", "write", "meta"};

	if (peak_of(timeline, series) <= 0)
		return;
	fprintf(out, "<path class=\"area %s\" d=\"M%.1f %.1f", classes[series], box->left,
		box->top + box->height);
	for (unsigned i = 0; i < timeline->count; i++)
		fprintf(out, "V%.1fH%.1f",
			box->top + box->height * (1 - rate_at(timeline, i, series) / top),
			box->left + box->width * (i + 1) / timeline->count);
	fprintf(out, "V%.1f\"/>\n", box->top + box->height);
}

static void time_axis(FILE *out, const struct frame_box *box, const struct timeline *timeline)
{
	static const unsigned seconds[] = {1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600};
	uint64_t span = timeline->count * timeline->step;
	uint64_t gap = span <= 2000 ? 250 : 1000;

	for (size_t i = 0; span / gap > 10; i++)
		gap = i < ARRAY_SIZE(seconds) ? UINT64_C(1000) * seconds[i] : 2 * gap;

	double unit = gap >= 3600000 ? 3600000 : gap >= 60000 ? 60000 : 1000;

	for (uint64_t time = 0; time <= span; time += gap)
		fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%g %s</text>\n",
			box->left + box->width * share_of(time, span), box->top + box->height + 18,
			(double)time / unit,
			unit > 60000  ? "h"
			: unit > 1000 ? "min"
				      : "s");
}

static void tips(FILE *out, const struct frame_box *box, double height,
		 const struct timeline *timeline)
{
	double width = box->width / timeline->count;

	for (unsigned i = 0; i < timeline->count; i++)
		fprintf(out,
			"<rect class=\"tip\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
			"<title>%s\nread %s/s\nwritten %s/s\nmetadata %s/s</title></rect>\n",
			box->left + i * width, box->top, width, height,
			date_word(timeline->start + i * timeline->step).text,
			size_label((uint64_t)rate_at(timeline, i, SERIES_READ)).text,
			size_label((uint64_t)rate_at(timeline, i, SERIES_WRITE)).text,
			count_word((uint64_t)rate_at(timeline, i, SERIES_METADATA)).text);
}

void plot_timeline(FILE *out, const struct timeline *timeline)
{
	const struct frame_box data = {86, 10, TIMELINE_WIDTH - 110, 140};
	const struct frame_box names = {86, 172, TIMELINE_WIDTH - 110, 44};
	double bytes = round_up(
		max(max(peak_of(timeline, SERIES_READ), peak_of(timeline, SERIES_WRITE)), 2048.0),
		1024);
	double ops = round_up(max(peak_of(timeline, SERIES_METADATA), 2.0), 1000);

	if (!timeline->count)
		return;
	fprintf(out, "<svg viewBox=\"0 0 %d 242\" role=\"img\" aria-label=\"Traffic over time\">\n",
		TIMELINE_WIDTH);
	rule(out, &data, 0, "0", "");
	rule(out, &data, 0.5, size_label((uint64_t)bytes / 2).text, "/s");
	rule(out, &data, 1, size_label((uint64_t)bytes).text, "/s");
	rule(out, &names, 0, "0", "");
	rule(out, &names, 1, brief_word((uint64_t)ops).text, " ops/s");
	steps(out, &data, timeline, SERIES_READ, bytes);
	steps(out, &data, timeline, SERIES_WRITE, bytes);
	steps(out, &names, timeline, SERIES_METADATA, ops);
	time_axis(out, &names, timeline);
	tips(out, &data, names.top + names.height - data.top, timeline);
	fputs("</svg>\n", out);
}

void plot_bars(FILE *out, const struct bars *bars)
{
	const struct frame_box box = {44, 10, BARS_WIDTH - 52, BARS_HEIGHT - 34};
	double group = box.width / bars->count, width = min(group * 0.38, 22.0);
	unsigned labelled = (bars->count + 7) / 8;

	fprintf(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", BARS_WIDTH,
		BARS_HEIGHT, bars->title);
	for (int half = 0; half <= 2; half++)
		rule(out, &box, half / 2.0, share_word(half / 2.0).text, "");
	for (unsigned i = 0; i < bars->count; i++) {
		double middle = box.left + group * (i + 0.5);
		const char *label = bars->labels[i].text;

		for (unsigned k = 0; k < 2; k++) {
			uint64_t count = bars->counts[k][i];
			double share = share_of(count, sum_of(bars->counts[k], bars->count));
			double height = max(box.height * share, 1.5);

			if (count)
				fprintf(out,
					"<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
					"height=\"%.1f\" rx=\"1.5\"><title>%s</title></rect>\n",
					bars->classes[k], k ? middle + 0.5 : middle - width - 0.5,
					box.top + box.height - height, width, height,
					count_word(count).text);
		}
		if (i % labelled == 0)
			fprintf(out,
				"<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s%s</text>\n",
				middle, BARS_HEIGHT - 6, label[0] == '<' ? "&lt;" : "",
				label + (label[0] == '<'));
	}
	fputs("</svg>\n", out);
}
