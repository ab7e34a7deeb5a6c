/* The interpreter's state, and where its objects keep their fields. The reporter reads the objects.
 */
#pragma once

void cg_record_interpreter(void);
