// Code with the shapes that make DWARF hard: templates, nested inlining, lambdas and cold parts.
#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace geometry
{

struct Point {
    double x, y;
    bool operator<(const Point &other) const
    {
        return x < other.x || (x == other.x && y < other.y);
    }
};

template <typename T> __attribute__((noinline)) T cell_at(const std::vector<T> &cells, size_t index)
{
    if (index >= cells.size())
        throw std::out_of_range("no such cell");
    return cells[index];
}

namespace
{
double area(const Point &point)
{
    return point.x * point.y;
}
} // namespace

double largest(std::vector<Point> points, const std::function<double(double)> &scale)
{
    std::sort(points.begin(), points.end());
    std::vector<double> areas;
    for (const Point &point : points)
        areas.push_back(scale(area(point)));
    return cell_at(areas, areas.size() - 1);
}

} // namespace geometry

extern "C" double measure(const char *name, double factor)
{
    std::map<std::string, std::vector<geometry::Point>> shapes;
    shapes[name].push_back({factor, 2});
    return geometry::largest(shapes["square"],
                             [&](double value) { return value * factor + shapes.size(); });
}
