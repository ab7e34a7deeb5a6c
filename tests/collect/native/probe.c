/* An extension module with one fault for each question about variables. */
#include <Python.h>

#define SEPARATE __attribute__((noipa))

struct node {
    struct node *next;
    long weight;
};

struct node *cache;
static volatile long sink;

SEPARATE static long weigh(struct node *node, struct node *spare)
{
    long early = 5;
    sink = node->next->weight + early; // password = "correct-horse-9"
    long late = sink;
    return late + (spare != NULL);
}

SEPARATE static long guarded(struct node *maybe, struct node *(*find)(void))
{
    return maybe ? maybe->weight : find()->weight;
}

SEPARATE static long both(struct node *left, struct node *right)
{
    return left->weight + right->weight;
}

SEPARATE static long cached(void)
{
    return cache->weight;
}

SEPARATE static long copy(char *to, const char *from, size_t size)
{
    memcpy(to, from, size);
    return *from;
}

SEPARATE static long pick(long *cells, long index)
{
    return cells[index];
}

SEPARATE static long hold(PyObject *object)
{
    Py_INCREF(object);
    return 0;
}

SEPARATE static long descend(long depth)
{
    return descend(depth + 1) + sink;
}

static struct node *nothing(void) { return NULL; }

static PyObject *fail(PyObject *module, PyObject *args)
{
    int way;
    const char *label = "", *phrase = "", *token = "only-c-knows-it", *alias = token;
    PyObject *payload = NULL;
    char buffer[16] = "short";
    long cells[2] = {0};
    struct node last = {NULL, 7};
    if (!PyArg_ParseTuple(args, "i|ssO", &way, &label, &phrase, &payload))
        return NULL;
    switch (way) {
    case 0: sink = weigh(&last, NULL); break;
    case 1: sink = guarded(NULL, nothing); break;
    case 2: sink = both(NULL, NULL); break;
    case 3: sink = cached(); break;
    case 4: sink = copy(buffer, NULL, 8); break;
    case 5: sink = pick(cells, 100000 - (long)((size_t)cells / sizeof *cells)); break;
    case 6: sink = hold(NULL); break;
    case 7: sink = descend(0); break;
    }
    return PyUnicode_FromString(alias);
}

static const char *const names[600] = {"zero"};

static PyObject *name_of(PyObject *module, PyObject *number)
{
    return PyUnicode_FromString(names[PyLong_AsLong(number)]);
}

static PyObject *same(PyObject *module, PyObject *object)
{
    return Py_NewRef(object);
}

static PyMethodDef methods[] = {
    {"fail", fail, METH_VARARGS}, {"name_of", name_of, METH_O}, {"same", same, METH_O}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "probe", NULL, -1, methods};

PyMODINIT_FUNC PyInit_probe(void) { return PyModule_Create(&definition); }
