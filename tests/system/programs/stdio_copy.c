/* stdio_copy blocks|lines|wide SOURCE TARGET */
#include <string.h>
#include <wchar.h>

#include "must.h"

static void copy_blocks(FILE *source, FILE *target)
{
	static char block[100000];
	size_t size;

	while ((size = fread(block, 1, sizeof(block), source)) > 0)
		MUST(fwrite(block, 1, size, target) == size);
}

static void copy_lines(FILE *source, FILE *target)
{
	char line[128];

	while (fgets(line, sizeof(line), source))
		MUST(fprintf(target, "%.100s", line) > 0);
}

static void copy_wide_lines(FILE *source, FILE *target)
{
	wchar_t line[128];

	while (fgetws(line, 128, source))
		MUST(fputws(line, target) >= 0);
}

int main(int argc, char **argv)
{
	MUST(argc == 4);
	FILE *source = fopen(argv[2], "r"), *target = fopen(argv[3], "w");

	MUST(source && target);
	if (strcmp(argv[1], "blocks") == 0)
		copy_blocks(source, target);
	else if (strcmp(argv[1], "lines") == 0)
		copy_lines(source, target);
	else
		copy_wide_lines(source, target);
	MUST(!ferror(source) && fclose(source) == 0 && fclose(target) == 0);
	return 0;
}
