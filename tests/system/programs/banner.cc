// A library that prints and flushes before main, as some frameworks do. A failure would stick.
#include <iostream>

static struct Banner {
	Banner()
	{
		std::cout << "banner" << std::endl;
	}
	~Banner()
	{
		std::cout << "farewell" << std::endl;
	}
} banner;
