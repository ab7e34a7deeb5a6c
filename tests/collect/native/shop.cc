// Classes, references and containers, down to a read through null.
#include <string>
#include <vector>

#define SEPARATE __attribute__((noinline))

volatile long sink;

namespace shop {

enum class Unit : unsigned char { piece = 1, crate = 200 };

struct Counted {
    long uses = 3;
};

struct Shelf {
    int width, height;
};

class Stock : public Counted {
public:
    SEPARATE long area(const std::string &label, const std::vector<int> &sizes, int &picked, Unit unit)
    {
        long base = uses + sizes.size();
        sink = base;
        return shelf->height * base + label.size() + picked + int(unit) + sizes[0];
    }
    Shelf *shelf = nullptr;
    bool is_open = true;
};

template <typename Number> SEPARATE Number measure(Stock &stock, Number factor)
{
    std::string label = "pears";
    std::vector<int> sizes(5 + sink, 2);
    int picked = 17;
    auto once = [&](int extra) { return stock.area(label, sizes, picked, Unit::crate) + extra; };
    return once(4) * factor;
}

}

extern "C" long ledger(int count, const char *title)
{
    shop::Stock stock;
    stock.uses += count;
    stock.shelf = reinterpret_cast<shop::Shelf *>(sink);
    return shop::measure<long>(stock, count * 2) + *title;
}
