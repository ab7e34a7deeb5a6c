// Ways in which C++ ends a process.
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

namespace grid
{

struct Error : std::exception {
    std::string text = "two\nlines";
    const char *what() const noexcept override
    {
        return text.empty() ? "none" : text.c_str();
    }
};

struct Shape {
    virtual void draw() = 0;
    virtual ~Shape()
    {
        Shape *volatile self = this;
        self->draw();
    }
};

struct Circle : Shape {
    void draw() override
    {
    }
};

static int *volatile queue;

} // namespace grid

extern "C" {

int cell(int row)
{
    return std::vector<int>(3).at(row);
}
void throw_own()
{
    throw grid::Error();
}
void throw_number()
{
    throw 7;
}
void throw_on_thread()
{
    std::thread([] { throw std::runtime_error("in a worker"); }).join();
}
void rethrow()
{
    std::exception_ptr kept;
    try {
        throw std::runtime_error("kept for later");
    } catch (...) {
        kept = std::current_exception();
    }
    std::rethrow_exception(kept);
}
void drop_thread()
{
    std::thread worker([] { pause(); });
}
void draw_destroyed()
{
    delete new grid::Circle;
}
char *allocate(size_t size)
{
    return new char[size];
}

void abort_after_catching()
{
    try {
        cell(9);
    } catch (...) {
    }
    abort();
}

void start_pool()
{
    static volatile bool is_up;
    std::thread([] {
        for (is_up = true;;)
            pause();
    }).detach();
    while (!is_up)
        usleep(1000);
}

int PyGILState_Ensure();
void PyGILState_Release(int state);

void keep_taking_gil()
{
    std::thread([]() noexcept {
        for (;; usleep(1000))
            PyGILState_Release(PyGILState_Ensure());
    }).detach();
}

void submit()
{
    *grid::queue = 1;
}
}
