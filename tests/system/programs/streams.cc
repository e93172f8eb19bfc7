// Writes the numbers below 5000 to argv[1], changes the first to 7, and appends their sum.
#include <fstream>

int main(int, char **argv)
{
	std::ofstream out(argv[1]);
	for (int n = 0; n < 5000; n++)
		out << n << '\n';
	out.close();

	std::fstream update(argv[1]);
	update.seekp(0);
	update << 7;
	update.close();

	long sum = 0;
	std::ifstream in(argv[1]);
	for (long n; in >> n;)
		sum += n;

	std::ofstream tail(argv[1], std::ios::app);
	tail << sum << std::endl;
	return out && update && tail ? 0 : 1;
}
