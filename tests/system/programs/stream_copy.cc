// stream_copy SOURCE TARGET
#include <fstream>
#include <string>

int main(int, char **argv)
{
	std::ifstream source(argv[1]);
	std::ofstream target(argv[2]);

	for (std::string line; std::getline(source, line);)
		target << line << '\n';
	target.close();
	return source.eof() && target ? 0 : 1;
}
