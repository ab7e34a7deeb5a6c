#include "python/layout.h"

#include "hooks/got.h"
#include "python/objects.h"
#include "record/record.h"

#define VALUES(X)                                                                                  \
    X(finalizing, cg_is_finalizing())                                                              \
    X(interpreter_code, cg_interpreter_code())                                                     \
    X(object_type, offsetof(PyObject, ob_type))

#define NAME(name, value) #name " "
#define VALUE(name, value) (value),

void cg_record_interpreter(void)
{
    static const char names[] = VALUES(NAME);
    CG_RECORD(CG_TAG_INTERPRETER, names, sizeof names - 1, VALUES(VALUE));
}
