// A second library, in C++.
#include <cstdlib>
#include <vector>

extern "C" void drop_again(void *block)
{
    std::free(block);
}

extern "C" void overrun_vector(int size)
{
    std::vector<double> values(size);
    volatile double *data = values.data();
    for (int index = 0; index <= size; index++)
        data[index] = index;
}

struct alignas(256) Tile {
    char bytes[512];
};

extern "C" Tile *make_tile()
{
    return new Tile;
}
