/* target/safe_read.h for another process. */
#pragma once

#include "outside/outside.h"

void cg_read_through(cg_page_reader *reader);
